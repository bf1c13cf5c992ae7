//! Labels that are stored as floats. Those with a scale are compared with nibabel, in Python.

use tempfile::TempDir;
use voxfeed_io::{Axes, Block, DataType, ErrorKind, Volume, Writer};

use crate::support::*;

fn ids(volume: &Volume) -> Vec<i32> {
    bytemuck::pod_collect_to_vec(&read(volume, volume.info().bounds()).unwrap())
}

fn row(values: &[f32]) -> Volume {
    Volume::from_vec(&[1, values.len()], values.to_vec()).unwrap()
}

#[test]
fn floats_give_their_ids_from_any_slab_of_any_file() {
    let (folder, shape) = (TempDir::new().unwrap(), [1, 33, 256, 256]);
    let whole = Block::new([0; 4], shape);
    let expected = Vec::from_iter((0..whole.voxels() as i32).map(|at| at / 1000 - 7));
    let floats = Vec::from_iter(expected.iter().map(|&id| id as f32));
    for name in ["a.npy", "a.nii.gz", "a.zarr"] {
        let path = folder.path().join(name);
        let mut writer = Writer::create(&path, Axes::Zyx, shape, DataType::F32).unwrap();
        writer.write(whole, bytemuck::cast_slice(&floats)).unwrap();
        writer.finish().unwrap();
        let labels = Volume::open(&path).unwrap().as_ids();
        assert!(labels.info().chunk_shape != shape, "{name}");
        assert!(ids(&labels) == expected && ids(&labels.reopened().unwrap()) == expected, "{name}");
    }
}

#[test]
fn a_value_that_is_no_id_is_an_error_that_names_it() {
    let failure = |value| read(&row(&[1.0, value]).as_ids(), Block::new([0; 4], [1, 1, 1, 2]));
    assert_fails_with(failure(1.0001), "whole numbers, but it holds 1.0001");
    assert_eq!(failure(3e9).unwrap_err().kind(), ErrorKind::OverLimit);
}

#[test]
fn a_nan_is_missing_whichever_is_declared_first() {
    let floats = row(&[3.0, f32::NAN, -9999.0]);
    assert_eq!(ids(&floats.as_ids()), [3, 0, -9999]);
    assert_eq!(floats.as_ids().info().ignored_id(), None);
    for labels in
        [floats.with_nodata(-9999).unwrap().as_ids(), floats.as_ids().with_nodata(-9999).unwrap()]
    {
        assert_eq!((ids(&labels), labels.info().padding_id()), (vec![3, -9999, -9999], -9999));
    }
    for labels in [floats.with_fill_id(-1).unwrap(), floats.as_ids().with_fill_id(-1).unwrap()] {
        assert_eq!(labels.info().nodata_value(), Some(ids(&labels)[1].into()));
        assert_eq!((ids(&labels)[0], labels.info().padding_id()), (3, -1));
    }
    assert_eq!(ids(&row(&[3.0, f32::MIN]).with_nodata(f32::MIN).unwrap().as_ids()), [3, 0]);
}

#[test]
fn integers_stay_as_they_are() {
    let bytes = Volume::from_vec(&[1, 1], vec![1u8]).unwrap();
    assert_eq!(bytes.as_ids().id(), bytes.id());
}

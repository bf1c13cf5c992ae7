//! Volumes of any size, through a pipeline or a model.

mod apply;
mod drafts;
mod kernels;
mod predict;
mod prediction_formats;
mod skipping;

use std::{collections::BTreeMap, fs, ops::ControlFlow, path::Path};

use burn::tensor::Tensor;
use itertools::Itertools;
use tempfile::TempDir;
use voxfeed::{Apply, Prediction, Seed, io::Reader, prelude::*};

use crate::support::*;

/// The CZYX shape and the values of a volume.
pub type Values = ([usize; 4], Vec<f64>);

pub fn values_of(volume: &Volume) -> Values {
    let (info, reader) = (volume.info(), Reader::builder().workers(1).build().unwrap());
    let bytes = reader.read(volume, info.bounds()).unwrap();
    (
        info.shape,
        bytes.chunks(info.data_type.size()).map(|it| info.data_type.float_of(it)).collect(),
    )
}

fn read(path: &Path) -> Values {
    values_of(&Volume::open(path).unwrap())
}

fn plan(steps: &str) -> voxfeed::pipeline::Plan {
    Pipeline::from_toml(&format!("step = [{steps}]")).unwrap().plan(&[Seed::new(3)]).unwrap()
}

/// What `apply` writes, on the tests' device.
pub fn applied(apply: Apply) -> voxfeed::Result<Values> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("out.zarr");
    apply.device(&device()).write(&path).map(|_| read(&path))
}

/// Both have the same shape and the same missing voxels, and differ by at most `tolerance` of the greatest value.
#[track_caller]
pub fn assert_alike(
    (shape, found): &Values,
    (expected_shape, expected): &Values,
    tolerance: f64,
    context: &str,
) {
    assert_eq!(shape, expected_shape, "{context}");
    let greatest =
        expected.iter().filter(|it| it.is_finite()).fold(0.0, |most, it| it.abs().max(most));
    for (at, (found, expected)) in found.iter().zip_eq(expected).enumerate() {
        let is_alike =
            (found - expected).abs() <= tolerance * greatest || found.is_nan() && expected.is_nan();
        assert!(is_alike, "voxel {at} of {shape:?} is {found}, not {expected}, for {context}");
    }
}

/// What `prediction` writes of `model`.
fn predicted<const D: usize>(
    prediction: Prediction,
    mut model: impl FnMut(Tensor<D>) -> Tensor<D>,
) -> Values {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("out.zarr");
    voxfeed::predict(prediction, &path, &burn_device(), |batch| Ok(model(batch.tensor("ct")?)))
        .unwrap();
    read(&path)
}

/// Each file under `folder`, with its bytes.
fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entry = |entry: std::io::Result<fs::DirEntry>| {
        let (path, name) =
            entry.map(|it| (it.path(), it.file_name().into_string().unwrap())).unwrap();
        match path.is_dir() {
            true => files_in(&path)
                .into_iter()
                .map(|(inner, bytes)| (format!("{name}/{inner}"), bytes))
                .collect(),
            false => vec![(name, fs::read(path).unwrap())],
        }
    };
    folder.read_dir().unwrap().flat_map(entry).collect()
}

/// A function of progress that breaks off once `share` is done.
fn until(share: f64) -> impl FnMut(f64) -> ControlFlow<()> {
    move |done| if done >= share { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

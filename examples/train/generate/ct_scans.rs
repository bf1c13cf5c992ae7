//! Small abdominal scans at differing spacings, with an organ that holds a tumour.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use glam::{Vec3, vec3};
use voxfeed::{
    Seed,
    io::{Element, Writer},
    prelude::*,
};

use super::positions;

/// The scans' extent, in millimetres.
const FIELD: f32 = 96.0;

pub fn ct_scans(folder: &Path) -> Result<[PathBuf; 2]> {
    let [images, labels] = ["imagesTr", "labelsTr"].map(|name| folder.join(name));
    fs::create_dir(&images)?;
    fs::create_dir(&labels)?;
    for number in 0..6 {
        let mut rng = Seed::new(number).rng();
        let across = rng.random_range(1.5..2.5);
        let spacing = vec3(across, across, rng.random_range(2.0..3.5));
        let organ = Vec3::from([(); 3].map(|()| rng.random_range(-8.0..8.0)));
        let voxel = |position: Vec3| {
            let at = position * spacing - FIELD / 2.0;
            let (hounsfield, id) = match at.truncate().length() {
                _ if at.distance(organ + 6.0) < 11.0 => (170, 2),
                _ if at.distance(organ) < 28.0 => (100, 1),
                ..39.0 => (30, 0),
                ..45.0 => (-100, 0),
                _ => (-1000, 0),
            };
            (hounsfield + rng.random_range(-25..=25), id)
        };
        let shape = [spacing.z, spacing.y, spacing.x].map(|side| (FIELD / side) as usize);
        let (values, ids): (Vec<i16>, Vec<u8>) = positions(shape).map(voxel).unzip();
        let name = format!("liver_{number}.nii.gz");
        write(&images.join(&name), shape, spacing, &values)?;
        write(&labels.join(&name), shape, spacing, &ids)?;
    }
    Ok([images.join("*.nii.gz"), labels.join("*.nii.gz")])
}

fn write<T: Element>(path: &Path, shape: [usize; 3], spacing: Vec3, voxels: &[T]) -> Result<()> {
    let size = [spacing.z, spacing.y, spacing.x].map(f64::from);
    let volume = Volume::from_vec(&shape, voxels.to_vec())?.with_voxel_size(size)?;
    let mut writer = Writer::derived(path, &volume, volume.info().shape, T::DATA_TYPE)?;
    writer.write(volume.info().bounds(), bytemuck::cast_slice(voxels))?;
    Ok(writer.finish()?)
}

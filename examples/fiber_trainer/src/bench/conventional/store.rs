//! Boxes of bytes, read by zarrs.

use std::{array::from_fn, sync::Arc};

use anyhow::{Context, Result, ensure};
use itertools::iproduct;
use voxfeed::{DataType, Volume};
use zarrs::{array::Array, filesystem::FilesystemStore};

pub struct Store {
    array: Array<FilesystemStore>,
    fill: u8,
}

impl Store {
    pub fn open(volume: &Volume) -> Result<Self> {
        let info = volume.info();
        let refusal = || format!("{} is not a local 3D Zarr array of uint8", info.location);
        let store = Arc::new(FilesystemStore::new(&info.location).with_context(refusal)?);
        let array = Array::open(store, "/").ok().with_context(refusal)?;
        ensure!(info.data_type == DataType::U8 && array.dimensionality() == 3, refusal());
        Ok(Self { array, fill: info.fill[0] })
    }

    /// Outside the array, voxels are its fill value.
    pub fn read(&self, origin: [i64; 3], shape: [usize; 3]) -> Result<Vec<u8>> {
        let inside: [_; 3] = from_fn(|axis| {
            let clamp = |at: i64| at.clamp(0, self.array.shape()[axis] as i64) as u64;
            clamp(origin[axis])..clamp(origin[axis] + shape[axis] as i64)
        });
        let voxels: Vec<u8> = self.array.retrieve_array_subset(&inside)?;
        if voxels.len() == shape.iter().product::<usize>() {
            return Ok(voxels);
        }
        let mut padded = vec![self.fill; shape.iter().product()];
        let [slices, rows, columns] = inside;
        let own = |axis: usize, at: u64| (at as i64 - origin[axis]) as usize;
        for ((z, y), row) in
            iproduct!(slices, rows).zip(voxels.chunks(columns.clone().count().max(1)))
        {
            let first = (own(0, z) * shape[1] + own(1, y)) * shape[2] + own(2, columns.start);
            padded[first..][..row.len()].copy_from_slice(row);
        }
        Ok(padded)
    }
}

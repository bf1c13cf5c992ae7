//! A batch as plain values, which the Python half wraps.

use pyo3::prelude::*;
use voxfeed_loader::{DeviceBatch, datasets::Place};
use voxfeed_ops::{Arrays, Exporter};

use crate::array::Array;

#[derive(IntoPyObject)]
pub struct Batch {
    arrays: Vec<(String, Array)>,
    indices: Vec<u64>,
    data: Vec<Data>,
    padding: usize,
}

/// What a sample carries besides its arrays.
#[derive(IntoPyObject)]
pub enum Data {
    /// The case's number, and the ZYX origin.
    Place(usize, (i64, i64, i64)),
    Own(Py<PyAny>),
}

impl From<Place> for Data {
    fn from(place: Place) -> Self {
        Self::Place(place.case, place.origin.into())
    }
}

impl Batch {
    /// Finds the arrays' addresses as the batch is launched, so that the consumer never asks the device.
    pub fn new(batch: DeviceBatch<impl Into<Data>>) -> voxfeed_loader::Result<Self> {
        let DeviceBatch { arrays, indices, data, padding, .. } = batch;
        let data = data.into_iter().map(Into::into).collect();
        Ok(Self { arrays: named_arrays(arrays)?, indices, data, padding })
    }
}

/// The caller must wait for this thread's kernels before it hands the result to Python.
pub fn named_arrays(arrays: Arrays) -> voxfeed_ops::Result<Vec<(String, Array)>> {
    let (names, images): (Vec<_>, Vec<_>) =
        arrays.into_iter().map(|(name, _, image)| (name, image)).unzip();
    Ok(names.into_iter().zip(Exporter::of_each(images)?.into_iter().map(Array::new)).collect())
}

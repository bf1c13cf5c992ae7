//! Arrays whose length depends on the data.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result, Scratch, Selection, Total, array::F64, histopyramid::HistoPyramid, scan,
};

/// Lines of voxels, as two lists.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paths {
    /// A row for each path, which starts with its sample, channel, first point and number of points.
    pub rows: DeviceArray,
    /// ZYX or YX.
    pub points: DeviceArray,
}

impl Paths {
    pub(crate) fn new(client: &Client, rows: [usize; 2], points: [usize; 2]) -> Result<Self> {
        Ok(Self { rows: table(client, rows)?, points: table(client, points)? })
    }
}

pub(crate) fn table(client: &Client, [rows, columns]: [usize; 2]) -> Result<DeviceArray> {
    DeviceArray::empty(client, F64, [1, 1, 1, rows, columns])
}

/// The indices of the `flags` that are not zero. It waits for their number.
pub(crate) fn indices(flags: &DeviceArray) -> Result<DeviceArray> {
    let client = flags.client();
    let mut scratch = Scratch::new(client, HistoPyramid::selection_scratch_bytes(flags.len()))?;
    let pyramid = HistoPyramid::of_selection(flags, Selection::NonZero, &mut scratch)?;
    let indices = DeviceArray::list(client, pyramid.total().read()?)?;
    let _ = pyramid.emit(&indices, None)?;
    Ok(indices)
}

/// Replaces each count with the sum of those before it.
pub(crate) fn offsets(counts: &DeviceArray) -> Result<Total> {
    let mut scratch = Scratch::new(counts.client(), scan::scratch_bytes(counts.len()))?;
    scan::exclusive(counts, counts, &mut scratch)
}

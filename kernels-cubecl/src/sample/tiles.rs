//! What the launches for lattices, rays and routes share.

use cubecl::{prelude::*, std::FastDivmod};

use super::{Checks, Validity};
use crate::{DeviceArray, Error, Result, memory::F64};

/// The rows of the largest tile, and the strides of the output.
#[derive(CubeType, CubeLaunch)]
pub(super) struct TileRows {
    pub tile_depth: FastDivmod<u32>,
    pub tile_height: FastDivmod<u32>,
    pub slice_stride: u32,
    pub row_stride: u32,
}

pub(super) fn validity_record(
    validity: Option<&Validity>,
    checks: Checks,
    origin: [i64; 3],
) -> Result<Vec<u32>> {
    if Checks::of(validity) != checks {
        return Err(Error::Mismatch(format!(
            "a tile with {validity:?} among those with {checks:?}"
        )));
    }
    Ok(validity.map(|validity| validity.record(origin)).unwrap_or_default())
}

pub(super) fn expect_blends(output: &DeviceArray) -> Result<()> {
    if output.element() == F64 { Ok(()) } else { output.expect_f32("linear interpolation") }
}

pub(super) fn page_of(brick: u32, pages: &[u32]) -> Result<u32> {
    pages
        .get(brick as usize)
        .copied()
        .ok_or_else(|| Error::Mismatch(format!("no page for brick {brick}")))
}

/// The index of a tile's first voxel in the output, which the tile must lie within.
pub(super) fn output_start(
    position: [usize; 5],
    [depth, height, width]: [usize; 3],
    output: [usize; 5],
) -> Result<usize> {
    let shape = [1, 1, depth, height, width];
    if (0..5).any(|axis| position[axis].saturating_add(shape[axis]) > output[axis]) {
        return Err(Error::Mismatch(format!(
            "a tile of {shape:?} at {position:?} lies outside {output:?}"
        )));
    }
    Ok((0..5).fold(0, |index, axis| index * output[axis] + position[axis]))
}

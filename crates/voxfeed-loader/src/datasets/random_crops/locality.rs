//! Regions that give many crops each, so that a chunk is fetched and decoded once for all of them.

use std::{array::from_fn, ops::RangeInclusive};

use crate::{
    Fingerprint,
    datasets::{Case, case::ChunkAxis},
};

/// The decoded chunks of all open regions take about this much. It is a constant and no budget, so
/// that the samples are the same on every machine.
const OPEN_BYTES: f64 = (256 << 20) as f64;
const OPEN_REGIONS: RangeInclusive<u32> = 8..=256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Locality {
    pub region: Region,
    pub crops: u32,
    /// How many regions are open at once.
    pub mixed: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Region {
    /// A box of this shape, anywhere in a case.
    Box([usize; 3]),
    /// The crops that start in one cell of a grid, whose cells are made of whole chunks.
    Chunks,
}

impl Locality {
    /// Regions by the chunks of `cases`, for crops of `shape`.
    pub fn of_chunks(cases: &[Case], shape: [usize; 3], crops: u32) -> Self {
        let largest = cases.iter().map(|case| region_bytes(case, shape)).fold(1.0, f64::max);
        let mixed =
            ((OPEN_BYTES / largest) as u32).clamp(*OPEN_REGIONS.start(), *OPEN_REGIONS.end());
        // If the ranks' batches together divide this number, each region serves only one rank.
        Self { region: Region::Chunks, crops, mixed: 1 << mixed.ilog2() }
    }

    pub fn fingerprint(&self, cases: &[Case], fingerprint: &mut Fingerprint) {
        match self.region {
            Region::Box(shape) => fingerprint.floats(shape.map(|side| side as f64)),
            Region::Chunks => {
                fingerprint.floats(cases.iter().flat_map(Case::chunk_axes).map(|axis| axis.side))
            }
        };
        fingerprint.integer(self.crops.into()).integer(self.mixed.into());
    }
}

/// The side of a cell: the fewest chunks that are half as long as a crop. Small cells let many
/// regions be open, and so mix a batch well.
fn cell_side(chunks: ChunkAxis, crop: usize) -> f64 {
    chunks.side * (crop as f64 / 2.0 / chunks.side).ceil()
}

/// The decoded bytes of the chunks that the crops of one cell touch.
fn region_bytes(case: &Case, shape: [usize; 3]) -> f64 {
    let axes = case.chunk_axes();
    let stored_voxels = |axis: usize| {
        let (chunks, crop) = (axes[axis], shape[axis]);
        let touched = ((cell_side(chunks, crop) + crop as f64 - 1.0) / chunks.side).ceil();
        (touched * chunks.side).min(case.shape[axis] as f64) * chunks.step
    };
    (0..3).map(stored_voxels).product::<f64>() * case.voxel_bytes() as f64
}

/// The origins of all crops of `shape` that start in the same cell as the one at `origin`.
pub(super) fn cell_of(case: &Case, shape: [usize; 3], origin: [i64; 3]) -> [[i64; 2]; 3] {
    let axes = case.chunk_axes();
    from_fn(|axis| {
        let (face, side, at) = (axes[axis].face, cell_side(axes[axis], shape[axis]), origin[axis]);
        let cell = ((at as f64 - face) / side).floor();
        let [first, next] = [cell, cell + 1.0].map(|cell| (face + cell * side).ceil() as i64);
        [first.min(at), (next - 1).max(at)]
    })
}

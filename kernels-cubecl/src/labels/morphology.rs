use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Rank, Result, Table,
    memory::table::{Records, record_of},
    walk::{Access, VoxelGrid, Walk, WalkPlan},
};

/// What [`IdMorphology`] does to a voxel, given the voxels under its footprint. What lies beyond
/// the edge does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdOperation {
    /// A voxel that is 0 takes the greatest other id.
    Grow,
    /// A voxel becomes 0 unless all have its id.
    Shrink,
    /// A voxel that is 0 in the original becomes 0 again unless all have its id.
    ShrinkGrown,
}

/// Dilation and erosion of ids, which never take a voxel from one id for another.
#[derive(Clone, Debug)]
pub struct IdMorphology(Records);

impl IdMorphology {
    /// `operation` gives a draw's operation, and its footprint as ZYX offsets.
    pub fn new<D: PartialEq>(
        table: &Table,
        draws: &[Option<D>],
        operation: impl Fn(&D) -> (IdOperation, Vec<[i32; 3]>),
    ) -> Self {
        Self(table.records(draws, |draw| {
            let (operation, offsets) = operation(draw);
            let head = [operation as u32, offsets.len() as u32];
            head.into_iter().chain(offsets.into_flattened().into_iter().map(i32::cast_unsigned))
        }))
    }

    /// Applies each sample's operation to `ids`. `original` is what they were before any growth.
    ///
    /// # Errors
    ///
    /// If the arrays differ in shape or type, or the draws are for another number of samples.
    pub fn launch(&self, ids: &DeviceArray, original: &DeviceArray) -> Result<DeviceArray> {
        let (client, shape, output) = (ids.client(), ids.shape(), ids.empty_like()?);
        if (shape, ids.element()) != (original.shape(), original.element()) {
            return Err(Error::Mismatch(format!("{ids:?} does not stem from {original:?}")));
        }
        original.expect_on("morphology", client)?;
        let words = self.0.arg(client, shape[0])?;
        if ids.is_empty() {
            return Ok(output);
        }
        let walk = WalkPlan::new(client, Access::Stream, shape[0], ids.len() / shape[0]);
        // SAFETY: the walk covers the arrays, and a neighbour is read only if it exists.
        unsafe {
            morph::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                ids.arg(),
                original.arg(),
                output.arg(),
                words,
                self.0.start,
                VoxelGrid::arg(ids.shape(), Rank::Three),
                walk.arg(),
                ids.element(),
            );
        }
        Ok(output)
    }
}

const GROW: u32 = IdOperation::Grow as u32;
const SHRINK: u32 = IdOperation::Shrink as u32;

#[cube(launch_unchecked)]
fn morph<T: Numeric>(
    ids: &[T],
    original: &[T],
    output: &mut [T],
    words: &[u32],
    records: u32,
    grid: VoxelGrid,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    let zero = T::from_int(0);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = record_of(words, records, run.row);
        let kind = words[record];
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = run.offset + column;
            let own = ids[at as usize];
            let may_shrink = own != zero && (kind == SHRINK || original[at as usize] == zero);
            let mut result = own;
            if record != 0 && select(kind == GROW, own == zero, may_shrink) {
                let place = grid.locate(at);
                for tap in 0..words[record + 1] as usize {
                    let dz = i32::reinterpret(words[record + 3 * tap + 2]);
                    let dy = i32::reinterpret(words[record + 3 * tap + 3]);
                    let dx = i32::reinterpret(words[record + 3 * tap + 4]);
                    let from = select(grid.has(&place, dz, dy, dx), grid.moved(at, dz, dy, dx), at);
                    let other = ids[from as usize];
                    let is_better = other != zero && (result == zero || other > result);
                    let grown = select(is_better, other, result);
                    result = select(kind == GROW, grown, select(other == own, result, zero));
                }
            }
            output[at as usize] = result;
        }
    }
}

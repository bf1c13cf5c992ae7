use cubecl::prelude::*;

use crate::{
    Border, DeviceArray, Rank, Result, Table,
    math::border::{exists, fold},
    memory::table::{Records, record_of},
    walk::{Access, VoxelGrid, Walk, WalkPlan},
};

/// A minimum or maximum filter under any footprint, in the array's own type.
#[derive(Clone, Debug)]
pub struct ExtremeFilter {
    footprints: Records,
    border: Border,
    is_greatest: bool,
}

impl ExtremeFilter {
    /// `offsets` gives a draw's footprint as ZYX offsets. The voxel itself always counts.
    pub fn new<D: PartialEq>(
        table: &Table,
        border: Border,
        is_greatest: bool,
        draws: &[Option<D>],
        offsets: impl Fn(&D) -> Vec<[i32; 3]>,
    ) -> Self {
        let footprints = table.records(draws, |draw| {
            let offsets = offsets(draw);
            let count = offsets.len() as u32;
            [count].into_iter().chain(offsets.into_flattened().into_iter().map(i32::cast_unsigned))
        });
        Self { footprints, border, is_greatest }
    }

    /// Filters `ids`, which may be of any type.
    ///
    /// # Errors
    ///
    /// If the draws are for another number of samples.
    pub fn launch(&self, ids: &DeviceArray) -> Result<DeviceArray> {
        let (client, samples, output) = (ids.client(), ids.shape()[0], ids.empty_like()?);
        let words = self.footprints.arg(client, samples)?;
        if ids.is_empty() {
            return Ok(output);
        }
        let walk = WalkPlan::new(client, Access::Stream, samples, ids.len() / samples);
        // SAFETY: the walk covers both arrays, and each neighbour is folded into its channel.
        unsafe {
            pick_extreme::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                ids.arg(),
                output.arg(),
                words,
                self.footprints.start,
                VoxelGrid::arg(ids.shape(), Rank::Three),
                walk.arg(),
                self.border,
                self.is_greatest,
                ids.element(),
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn pick_extreme<T: Numeric>(
    ids: &[T],
    output: &mut [T],
    words: &[u32],
    records: u32,
    grid: VoxelGrid,
    walk: Walk,
    #[comptime] border: Border,
    #[comptime] is_greatest: bool,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = record_of(words, records, run.row);
        let taps = select(record == 0, 0u32, words[record]) as usize;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let place = grid.locate(run.offset + column);
            let mut best = ids[(run.offset + column) as usize];
            for tap in 0..taps {
                let z = place.z as i32 + i32::reinterpret(words[record + 3 * tap + 1]);
                let y = place.y as i32 + i32::reinterpret(words[record + 3 * tap + 2]);
                let x = place.x as i32 + i32::reinterpret(words[record + 3 * tap + 3]);
                let slice = place.channel * grid.depth + fold(z, grid.depth, border);
                let row = slice * grid.height + fold(y, grid.height, border);
                let id = ids[(row * grid.width + fold(x, grid.width, border)) as usize];
                let is_inside = exists(z, grid.depth, border)
                    && exists(y, grid.height, border)
                    && exists(x, grid.width, border);
                let id = select(is_inside, id, T::from_int(0));
                best = select(if is_greatest { id > best } else { id < best }, id, best);
            }
            output[(run.offset + column) as usize] = best;
        }
    }
}

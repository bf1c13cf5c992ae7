use std::collections::BTreeMap;

use cubecl::prelude::*;

use super::{
    algebra::{Algebra, accumulate, identity},
    halo::Halo,
};
use crate::{
    Border, DeviceArray, Rank, Result, Table,
    math::border::{exists, fold},
    memory::table::{Records, float_at, record_of, word},
    walk::{Access, VoxelGrid, Walk, WalkPlan, vector_size},
};

/// A filter under a footprint of any shape, for one that is not separable.
#[derive(Clone, Debug)]
pub struct FootprintFilter {
    rows: Records,
    reach: usize,
    border: Border,
    is_weighted: bool,
}

impl FootprintFilter {
    /// A filter whose taps are all 1. A draw's footprint is its `rows`: each is an offset along z
    /// and y, and how far the row reaches to either side along x. That is cut to `reach`, which
    /// specialises the kernel.
    pub fn new<D: PartialEq>(
        table: &Table,
        reach: usize,
        border: Border,
        draws: &[Option<D>],
        rows: impl Fn(&D) -> Vec<(i16, i16, u16)>,
    ) -> Self {
        let record = |draw: &D| {
            let rows = rows(draw);
            let words = rows.iter().flat_map(|&(dz, dy, half)| [dz as u32, dy as u32, half.into()]);
            Vec::from_iter([rows.len() as u32].into_iter().chain(words))
        };
        Self { rows: table.records(draws, record), reach, border, is_weighted: false }
    }

    /// A filter with any `taps`, each a ZYX offset and a weight. Taps at one offset add up, and
    /// those beyond `reach` along x are left out.
    pub fn weighted<D: PartialEq>(
        table: &Table,
        reach: usize,
        border: Border,
        draws: &[Option<D>],
        taps: impl Fn(&D) -> Vec<([i32; 3], f64)>,
    ) -> Self {
        let record = |draw: &D| {
            let mut rows = BTreeMap::new();
            for ([dz, dy, dx], weight) in taps(draw) {
                let row = rows.entry([dz, dy]).or_insert_with(|| vec![0.0; 2 * reach + 1]);
                if let Some(tap) = row.get_mut(reach.wrapping_add_signed(dx as isize)) {
                    *tap += weight;
                }
            }
            let mut words = vec![rows.len() as u32];
            for (offset, row) in rows {
                words.extend(offset.map(i32::cast_unsigned));
                words.extend(row.into_iter().map(word));
            }
            words
        };
        Self { rows: table.records(draws, record), reach, border, is_weighted: true }
    }

    /// Filters `input`, and combines the voxels under the taps by `algebra`.
    ///
    /// # Errors
    ///
    /// If `input` is not `f32`, or the draws are for another number of samples.
    pub fn launch(&self, input: &DeviceArray, algebra: Algebra) -> Result<DeviceArray> {
        input.expect_f32("a filter")?;
        let (client, shape, output) = (input.client(), input.shape(), input.empty_like()?);
        let words = self.rows.arg(client, shape[0])?;
        if input.is_empty() {
            return Ok(output);
        }
        let lanes = vector_size(client, shape[4]);
        let walk = WalkPlan::new(client, Access::March, shape[0], input.len() / shape[0] / lanes);
        // SAFETY: the walk covers the arrays, and every other index is folded onto its axis.
        unsafe {
            combine::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                input.arg(),
                input.arg(),
                output.arg(),
                words,
                self.rows.start,
                VoxelGrid::arg(input.shape(), Rank::Three),
                walk.arg(),
                self.reach,
                self.border,
                algebra,
                self.is_weighted,
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn combine<N: Size>(
    vectors: &[Vector<f32, N>],
    voxels: &[f32],
    output: &mut [Vector<f32, N>],
    words: &[u32],
    records: u32,
    grid: VoxelGrid,
    walk: Walk,
    #[comptime] reach: usize,
    #[comptime] border: Border,
    #[comptime] algebra: Algebra,
    #[comptime] is_weighted: bool,
) {
    let (lanes, size) = (N::value() as u32, comptime!(2 * reach + 1));
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = record_of(words, records, run.row);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = run.offset + column;
            let place = grid.locate(at * lanes);
            let halo = Halo::new::<N>(place.x / lanes, grid.width, size, border);
            let mut result = select(record == 0, vectors[at as usize], identity::<N>(algebra));
            for entry in 0..select(record == 0, 0, words[record] as usize) {
                let own = record + 1 + entry * comptime!(if is_weighted { 2 + size } else { 3 });
                let z = place.z as i32 + i32::reinterpret(words[own]);
                let y = place.y as i32 + i32::reinterpret(words[own + 1]);
                let slice = place.channel * grid.depth + fold(z, grid.depth, border);
                let row = slice * grid.height + fold(y, grid.height, border);
                let is_row = exists(z, grid.depth, border) && exists(y, grid.height, border);
                let window = halo.window::<N>(vectors, voxels, row * (grid.width / lanes));
                #[unroll]
                for tap in 0..size {
                    let weight = if is_weighted {
                        float_at(words, own + 2 + tap)
                    } else {
                        f32::cast_from(words[own + 2] >= comptime!(tap.abs_diff(reach) as u32))
                    };
                    // A NaN must not spread through the zeros that pad a row.
                    let counts = if is_weighted { is_row && weight != 0.0 } else { is_row };
                    let value = select(counts, window[tap], Vector::new(0.0f32));
                    result = accumulate::<N>(result, value, Vector::new(weight), algebra);
                }
            }
            output[at as usize] = result;
        }
    }
}

use cubecl::prelude::*;

use super::{halo::Halo, march::Marches};
use crate::{
    Border, DeviceArray, Result, Table,
    math::border::fold,
    memory::table::{Records, float_at, record_of, word},
    walk::{Walk, vector_size},
};

/// Sharpens by `x + strength · Σ(x − neighbour)`, over the face neighbours that lie inside the
/// array.
#[derive(Clone, Debug)]
pub struct SharpenFilter(Records);

impl SharpenFilter {
    /// A filter with each sample's own strength.
    pub fn new(table: &Table, strengths: &[Option<f64>]) -> Self {
        Self(table.records(strengths, |&strength| [strength, 1.0].map(word)))
    }

    /// A filter that gives the Laplacian `Σ(neighbour − x)` of the samples that have a draw.
    pub fn laplacian<D: PartialEq>(table: &Table, draws: &[Option<D>]) -> Self {
        Self(table.records(draws, |_| [-1.0, 0.0].map(word)))
    }

    /// Filters `input`.
    ///
    /// # Errors
    ///
    /// If `input` is not `f32`, or the draws are for another number of samples.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        input.expect_f32("sharpening")?;
        let (client, shape, output) = (input.client(), input.shape(), input.empty_like()?);
        let words = self.0.arg(client, shape[0])?;
        if input.is_empty() {
            return Ok(output);
        }
        let lanes = vector_size(client, shape[4]);
        let (marches, walk) = Marches::plan(client, shape, 1, lanes);
        // SAFETY: the marches cover the arrays, and every other index is folded onto its axis.
        unsafe {
            sharpen::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                input.arg(),
                input.arg(),
                output.arg(),
                words,
                self.0.start,
                marches,
                walk.arg(),
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn sharpen<N: Size>(
    vectors: &[Vector<f32, N>],
    voxels: &[f32],
    output: &mut [Vector<f32, N>],
    words: &[u32],
    records: u32,
    marches: Marches,
    walk: Walk,
) {
    let border = comptime!(Border::Nearest);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let march = marches.locate(run.row, column);
            let record = record_of(words, records, march.sample);
            if record == 0 {
                marches.copy::<N>(&march, vectors, output);
            } else {
                let strength = Vector::<f32, N>::new(float_at(words, record));
                let kept = Vector::<f32, N>::new(float_at(words, record + 1));
                let halo = Halo::new::<N>(march.column, marches.width, 3usize, border);
                let below = select(march.cross > 0, marches.cross_stride, 0u32) as usize;
                let above =
                    select(march.cross + 1 < marches.cross_length, marches.cross_stride, 0u32);
                let mut previous = vectors[marches.index(&march, march.start.max(1) - 1)];
                for step in march.start..march.end {
                    let at = marches.index(&march, step);
                    let window = halo.window::<N>(vectors, voxels, at as u32 - march.column);
                    let x = window[1usize];
                    let next = vectors
                        [marches.index(&march, fold(step as i32 + 1, marches.length, border))];
                    let in_plane =
                        (x - window[0usize]) + (x - window[2usize]) + (x - previous) + (x - next);
                    let across = (x - vectors[at - below]) + (x - vectors[at + above as usize]);
                    output[at] = kept * x + strength * (in_plane + across);
                    previous = x;
                }
            }
        }
    }
}

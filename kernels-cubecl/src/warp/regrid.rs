use cubecl::prelude::*;

use super::trace::lerp;
use crate::{
    DeviceArray, Result, Table,
    table::{Records, along_axes, float_at, record_of, word},
    walk::{Access, Rows, Walk, WalkPlan},
};

/// An index along an axis as a blend of two: `near`, `far`, and the weight of `far`.
pub type Blend = (usize, usize, f64);

/// Resamples each axis on its own, by a table, in one gather.
#[derive(Clone, Debug)]
pub struct Regrid {
    blends: Records,
    lengths: [usize; 3],
}

impl Regrid {
    /// For arrays of the ZYX `lengths`. Each index becomes `blend(draw, axis, index)`.
    pub fn new<D: PartialEq>(
        table: &Table,
        lengths: [usize; 3],
        draws: &[Option<D>],
        blend: impl Fn(&D, usize, usize) -> Blend,
    ) -> Self {
        let blends = table.records(draws, |draw| {
            let entries = along_axes(lengths, |axis, index| {
                let ((near, far, weight), last) = (blend(draw, axis, index), lengths[axis] - 1);
                [near.min(last) as u32, far.min(last) as u32, word(weight)]
            });
            entries.into_flattened()
        });
        Self { blends, lengths }
    }

    /// Resamples an `f32` array.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        let (client, [samples, channels, ..]) = (input.client(), input.shape());
        let [depth, height, width] = self.lengths;
        input.expect_f32("regridding")?;
        input.expect_shape("regridding", [samples, channels, depth, height, width])?;
        let (words, output) = (self.blends.arg(client, samples)?, input.empty_like()?);
        if input.is_empty() {
            return Ok(output);
        }
        let walk = WalkPlan::new(client, Access::Stream, input.len() / width, width);
        // SAFETY: the walk covers the arrays, and a record has indices on their axes for each place.
        unsafe {
            regrid::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                input.arg(),
                output.arg(),
                words,
                self.blends.start,
                Rows::arg(input.shape()),
                depth as u32,
                height as u32,
                width as u32,
                walk.arg(),
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn regrid(
    input: &[f32],
    output: &mut [f32],
    words: &[u32],
    records: u32,
    rows: Rows,
    depth: u32,
    height: u32,
    width: u32,
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let record = record_of(words, records, row.sample);
        if record == 0 {
            for x in range_stepped(run.first, run.end, walk.lanes()) {
                output[(run.offset + x) as usize] = input[(run.offset + x) as usize];
            }
        } else {
            let along_z = record + 3 * row.z as usize;
            let along_y = record + 3 * (depth + row.y) as usize;
            let (z_weight, y_weight) = (float_at(words, along_z + 2), float_at(words, along_y + 2));
            let mut starts = Sequence::<u32>::new();
            #[unroll]
            for line in 0..4usize {
                let slice = row.channel * depth + words[along_z + comptime!(line / 2)];
                starts.push((slice * height + words[along_y + comptime!(line % 2)]) * width);
            }
            for x in range_stepped(run.first, run.end, walk.lanes()) {
                let along_x = record + 3 * (depth + height + x) as usize;
                let mut lines = Sequence::<f32>::new();
                #[unroll]
                for line in 0..4usize {
                    let near = input[(starts[line] + words[along_x]) as usize];
                    let far = input[(starts[line] + words[along_x + 1]) as usize];
                    lines.push(lerp(near, far, float_at(words, along_x + 2)));
                }
                let near = lerp(lines[0usize], lines[1usize], y_weight);
                let far = lerp(lines[2usize], lines[3usize], y_weight);
                output[(run.offset + x) as usize] = lerp(near, far, z_weight);
            }
        }
    }
}

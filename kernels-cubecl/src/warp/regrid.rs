use cubecl::prelude::*;

use super::{
    axis_tables::{AxisTables, AxisTablesExpand, Prepared, prepare},
    cell::lerp,
};
use crate::{
    DeviceArray, Error, Result, Table,
    memory::table::{Records, along_axes, float_at, record_of, word},
    walk::{Access, Row, Walk},
};

/// A position along an axis as a blend of two indices: `near`, `far`, and the weight of `far`.
pub type Blend = (usize, usize, f64);

/// Resamples each axis on its own, by a table of [`Blend`]s, in one launch.
#[derive(Clone, Debug)]
pub struct Regrid {
    blends: Records,
    input: [usize; 3],
    output: [usize; 3],
    layers: usize,
    skips_samples: bool,
}

impl Regrid {
    /// Resamples from the ZYX lengths `input` to `output`. Each index becomes
    /// `blend(draw, axis, index)`.
    ///
    /// If the lengths differ, every sample needs a draw.
    pub fn new<D: PartialEq>(
        table: &Table,
        [input, output]: [[usize; 3]; 2],
        draws: &[Option<D>],
        blend: impl Fn(&D, usize, usize) -> Blend,
    ) -> Self {
        Self::mean(table, [input, output], 1, draws, |draw, _, axis, at| blend(draw, axis, at))
    }

    /// Takes the mean of so many `layers`, each of which is resampled by its own
    /// `blend(draw, layer, axis, index)`.
    pub fn mean<D: PartialEq>(
        table: &Table,
        [input, output]: [[usize; 3]; 2],
        layers: usize,
        draws: &[Option<D>],
        blend: impl Fn(&D, usize, usize, usize) -> Blend,
    ) -> Self {
        let layers = layers.max(1);
        let blends = table.records(draws, |draw| {
            let entries = (0..layers).flat_map(|layer| {
                along_axes(output, |axis, index| {
                    let (near, far, weight) = blend(draw, layer, axis, index);
                    let last = input[axis].saturating_sub(1);
                    [near.min(last) as u32, far.min(last) as u32, word(weight)]
                })
            });
            Vec::from_iter(entries.flatten())
        });
        Self { blends, input, output, layers, skips_samples: draws.iter().any(Option::is_none) }
    }

    /// Resamples an `f32` array.
    ///
    /// # Errors
    ///
    /// If `input` is not `f32` of the lengths and samples that were given, or the lengths change
    /// and a sample has no draw.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        input.expect_f32("regridding")?;
        let (client, (output, prepared)) = (input.client(), self.prepare(input)?);
        if let Some((tables, walk)) = prepared {
            let (cubes, units, layers) = (walk.cube_count(), walk.cube_dim(), self.layers as u32);
            let (from, to) = (input.arg(), output.arg());
            // SAFETY: the walk covers `output`, and a record has indices on their axes for each place.
            unsafe {
                blend::launch_unchecked(client, cubes, units, from, to, tables, walk.arg(), layers);
            }
        }
        Ok(output)
    }

    /// Copies the `near` voxels of the first layer, from an array of any type.
    ///
    /// # Errors
    ///
    /// If `input` has not the lengths and samples that were given, or the lengths change and a
    /// sample has no draw.
    pub fn launch_near(&self, input: &DeviceArray) -> Result<DeviceArray> {
        let (client, (output, prepared)) = (input.client(), self.prepare(input)?);
        if let Some((tables, walk)) = prepared {
            let (cubes, units, element) = (walk.cube_count(), walk.cube_dim(), input.element());
            let (from, to) = (input.arg(), output.arg());
            // SAFETY: the walk covers `output`, and a record has indices on their axes for each place.
            unsafe {
                copy::launch_unchecked(client, cubes, units, from, to, tables, walk.arg(), element);
            }
        }
        Ok(output)
    }

    fn prepare(&self, input: &DeviceArray) -> Result<Prepared> {
        let (names, lengths) = (["regrid", "regridding"], [self.input, self.output]);
        let (output, launch) = prepare(names, input, &self.blends, lengths, Access::Stream)?;
        if launch.is_some() && self.skips_samples && self.input != self.output {
            return Err(Error::Mismatch(format!("cannot regrid {input:?} to {:?}", self.output)));
        }
        Ok((output, launch))
    }
}

#[cube]
impl AxisTables {
    /// Where a layer has the blend of an index along an axis.
    fn entry(&self, layer: usize, #[comptime] axis: usize, index: u32) -> usize {
        layer + 3 * self.entry_number(axis, index)
    }

    /// The start of one of the four rows around `row`. The bits of `line` pick the sides.
    fn source(&self, layer: usize, row: &Row, #[comptime] line: usize) -> u32 {
        let z = self.words[self.entry(layer, 0usize, row.z) + comptime!(line / 2)];
        let y = self.words[self.entry(layer, 1usize, row.y) + comptime!(line % 2)];
        self.line(row.channel, z, y)
    }
}

#[cube(launch_unchecked)]
fn blend(
    input: &[f32],
    output: &mut [f32],
    tables: &AxisTables,
    walk: Walk,
    #[comptime] layers: u32,
) {
    let words = &tables.words;
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = tables.rows.locate(run.row);
        let mut layer = record_of(words, tables.records, row.sample);
        if layer == 0 {
            for x in range_stepped(run.first, run.end, walk.lanes()) {
                output[(run.offset + x) as usize] = input[(run.offset + x) as usize];
            }
        } else {
            for number in 0..layers {
                let z_weight = float_at(words, tables.entry(layer, 0usize, row.z) + 2);
                let y_weight = float_at(words, tables.entry(layer, 1usize, row.y) + 2);
                let mut starts = Sequence::<u32>::new();
                #[unroll]
                for line in 0..4usize {
                    starts.push(tables.source(layer, &row, line));
                }
                for x in range_stepped(run.first, run.end, walk.lanes()) {
                    let along_x = tables.entry(layer, 2usize, x);
                    let mut lines = Sequence::<f32>::new();
                    #[unroll]
                    for line in 0..4usize {
                        let near = input[(starts[line] + words[along_x]) as usize];
                        let far = input[(starts[line] + words[along_x + 1]) as usize];
                        lines.push(lerp(near, far, float_at(words, along_x + 2)));
                    }
                    let near = lerp(lines[0usize], lines[1usize], y_weight);
                    let far = lerp(lines[2usize], lines[3usize], y_weight);
                    let at = (run.offset + x) as usize;
                    let mut value = lerp(near, far, z_weight);
                    if comptime!(layers > 1) {
                        value *= comptime!(1.0 / layers as f32);
                        if number > 0 {
                            value += output[at];
                        }
                    }
                    output[at] = value;
                }
                layer = tables.entry(layer, 2usize, tables.output[2usize]);
            }
        }
    }
}

#[cube(launch_unchecked)]
fn copy<T: Numeric>(
    input: &[T],
    output: &mut [T],
    tables: &AxisTables,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = tables.rows.locate(run.row);
        let record = record_of(&tables.words, tables.records, row.sample);
        if record == 0 {
            for x in range_stepped(run.first, run.end, walk.lanes()) {
                output[(run.offset + x) as usize] = input[(run.offset + x) as usize];
            }
        } else {
            let start = tables.source(record, &row, 0usize);
            for x in range_stepped(run.first, run.end, walk.lanes()) {
                let near = tables.words[tables.entry(record, 2usize, x)];
                output[(run.offset + x) as usize] = input[(start + near) as usize];
            }
        }
    }
}

//! Functions of the values that several arrays or channels have at one voxel.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

mod colour;
pub(crate) mod eigen;
mod formula;
mod ridges;

use cubecl::{prelude::*, std::FastDivmod};
pub(crate) use formula::evaluate;
pub use formula::{Formula, length};

use crate::{
    DeviceArray, Error, Result, Table,
    math::rounding::rounded_lanes,
    memory::{
        F32,
        table::{Records, float_at, record_of, word},
    },
    pointwise::{Lanes, Voxels, Width, all, are_present},
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// How many numbers a [`Formula`] may have for each sample.
const NUMBERS: usize = 4;

/// Applies a [`Formula`] at each voxel, with each sample's numbers.
#[derive(Clone, Debug)]
pub struct Combine {
    formula: Formula,
    group: usize,
    numbers: Records,
    keeps_missing: bool,
}

impl Combine {
    /// The `formula` takes `group` channels at a time from each input, and up to four `numbers`. A
    /// sample without a draw has zeros for those.
    pub fn new<D: PartialEq, const COUNT: usize>(
        table: &Table,
        formula: Formula,
        group: usize,
        draws: &[Option<D>],
        numbers: impl Fn(&D) -> [f64; COUNT],
    ) -> Self {
        let draws = Vec::from_iter(draws.iter().map(Some));
        let record = |draw: &&Option<D>| {
            let own = draw.as_ref().map_or([0.0; COUNT], &numbers);
            own.into_iter().chain([0.0; NUMBERS]).take(NUMBERS).map(word)
        };
        Self { formula, group, numbers: table.records(&draws, record), keeps_missing: false }
    }

    /// Sets whether the results are NaN, or for integers 0, where any of the values is missing.
    #[must_use]
    pub fn keep_missing(self, keeps_missing: bool) -> Self {
        Self { keeps_missing, ..self }
    }

    /// The number of the result's channels, for so many `inputs` of so many `channels` each.
    ///
    /// # Errors
    ///
    /// If the channels are not whole groups, or the formula does not take so many values.
    pub fn channels(&self, inputs: usize, channels: usize) -> Result<usize> {
        let results = self.formula.results(inputs * self.group);
        let results = results.filter(|_| self.group > 0 && channels.is_multiple_of(self.group));
        results.map(|results| channels / self.group * results).ok_or_else(|| {
            Error::Mismatch(format!(
                "{:?} does not take {inputs} × {channels} channels",
                self.formula
            ))
        })
    }

    /// Applies the formula to `inputs` in `f32`, and converts the result to `element`.
    ///
    /// `statistics` are `[N, groups, 1, 1, any]` of `f32`, and the formula is given the last of
    /// each group.
    ///
    /// # Errors
    ///
    /// If there is no input, the inputs differ in shape or type, the formula does not take their
    /// channels, or the draws or statistics do not fit them.
    pub fn launch(
        &self,
        inputs: &[DeviceArray],
        statistics: Option<&DeviceArray>,
        element: ElemType,
    ) -> Result<DeviceArray> {
        let first = inputs.first().ok_or_else(|| Error::Mismatch("there is no input".into()))?;
        if inputs.iter().any(|it| (it.shape(), it.element()) != (first.shape(), first.element())) {
            return Err(Error::Mismatch(format!("the inputs differ: {inputs:?}")));
        }
        let (client, [samples, channels, depth, height, width]) = (first.client(), first.shape());
        inputs.iter().try_for_each(|input| input.expect_on("a formula", client))?;
        let shape = [samples, self.channels(inputs.len(), channels)?, depth, height, width];
        let (output, groups) = (DeviceArray::empty(client, element, shape)?, channels / self.group);
        let words = self.numbers.arg(client, samples)?;
        if output.is_empty() {
            return Ok(output);
        }
        let per_group = statistics.map_or(1, |array| array.shape()[4].max(1));
        if let Some(array) = statistics {
            array.expect_exactly("a statistic", client, F32, [samples, groups, 1, 1, per_group])?;
        }
        let len = depth * height * width;
        let lanes = vector_size(client, len);
        let walk = WalkPlan::new(client, Access::Stream, samples * groups, len / lanes);
        // SAFETY: the walk has a row for each group, which has its channels in every array and its
        // statistics. Each sample has a record.
        unsafe {
            combine::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                inputs.iter().map(DeviceArray::arg).collect(),
                statistics.map(DeviceArray::arg).into_iter().collect(),
                output.arg(),
                words,
                GroupingLaunch::new(
                    self.numbers.start,
                    groups as u32,
                    (len / lanes) as u32,
                    per_group as u32,
                    self.group,
                ),
                walk.arg(),
                self.formula,
                self.keeps_missing.then_some(matches!(element, ElemType::Float(_))),
                [first.element(), element],
            );
        }
        Ok(output)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Grouping {
    records: u32,
    groups: FastDivmod<u32>,
    columns: u32,
    statistics: u32,
    #[cube(comptime)]
    group: usize,
}

#[cube(launch_unchecked)]
fn combine<I: Numeric, O: Numeric>(
    _width: Width,
    inputs: &Sequence<Box<[Vector<I, Lanes>]>>,
    statistics: &Sequence<Box<[f32]>>,
    output: &mut [Vector<O, Lanes>],
    words: &[u32],
    grouping: Grouping,
    walk: Walk,
    #[comptime] formula: Formula,
    #[comptime] missing_is_nan: Option<bool>,
    #[define(I, O)] _elements: [ElemType; 2],
) {
    let columns = grouping.columns as usize;
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let (row, record) =
            (run.row as usize, record_of(words, grouping.records, grouping.groups.div(run.row)));
        let mut numbers = Sequence::<Voxels>::new();
        #[unroll]
        for number in 0..NUMBERS {
            numbers.push(Vector::new(float_at(words, record + number)));
        }
        #[unroll]
        for only in 0..statistics.len() {
            numbers
                .push(Vector::new(statistics[only][(row + 1) * grouping.statistics as usize - 1]));
        }
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let mut values = Sequence::<Voxels>::new();
            #[unroll]
            for input in 0..inputs.len() {
                #[unroll]
                for channel in 0..grouping.group {
                    let at = (row * grouping.group + channel) * columns + column as usize;
                    values.push(Vector::cast_from(inputs[input][at]));
                }
            }
            let results = evaluate(&values, &numbers, formula);
            #[unroll]
            for channel in 0..results.len() {
                let at = (row * results.len() + channel) * columns + column as usize;
                let mut result = results[channel];
                if comptime!(missing_is_nan.is_some()) {
                    let mark =
                        all(comptime!(if missing_is_nan == Some(true) { f32::NAN } else { 0.0 }));
                    #[unroll]
                    for value in 0..values.len() {
                        result = select_many(are_present(values[value]), result, mark);
                    }
                }
                output[at] = rounded_lanes::<O, Lanes>(result);
            }
        }
    }
}

//! Several separable filters in one march along z or y, and along x on the way.

use std::iter::repeat_n;

use cubecl::prelude::*;
use itertools::{Itertools, iproduct};

use super::{
    algebra::{Algebra, accumulate, term},
    halo::Halo,
    march::Marches,
};
use crate::{
    Border, DeviceArray, Error, Result, Table,
    combine::{Formula, evaluate},
    math::border::{exists, fold},
    memory::table::{Records, float_at, record_of, word},
    pointwise::{Lanes, Voxels, Width, all},
    walk::{Walk, is_cpu, vector_size},
};

/// Beyond this radius, a march's partial sums no longer fit in registers.
pub(super) const MAX_RADIUS: usize = 12;
/// A GPU's unit has registers for about this many partial sums.
const GPU_SUMS: usize = 136;
/// So few units fit on a GPU that each must ask for several rows to keep the memory busy.
const GPU_ROWS_AT_ONCE: usize = 4;

/// All that specialises the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Blueprint {
    /// The axis of the march: 0 for z, or 1 for y.
    pub axis: usize,
    pub radius: usize,
    pub x_radius: usize,
    /// The input's channels that are taken together.
    pub group: usize,
    /// What makes values of a group's voxels. It is `Stack` unless `x_radius` is 0.
    pub before: Formula,
    /// The value that each filter takes.
    pub sources: &'static [usize],
    /// Whether the filters have the same taps.
    pub is_alike: bool,
    /// What makes the output's channels of the filters' results.
    pub after: Formula,
    pub border: Border,
    pub algebra: Algebra,
    /// Two bits for each filter: whether its taps are [odd](is_odd) along the march, and along x.
    pub odd: u16,
}

impl Blueprint {
    /// One filter of each channel.
    pub fn single(axis: usize, radius: usize, x_radius: usize, border: Border) -> Self {
        let (before, after, algebra) = (Formula::Stack, Formula::Stack, Algebra::Sum);
        Self {
            axis,
            radius,
            x_radius,
            group: 1,
            before,
            sources: &[0],
            is_alike: true,
            after,
            border,
            algebra,
            odd: 0,
        }
    }

    pub fn results(self) -> usize {
        self.after.results(self.sources.len()).expect("the formula takes the filters' results")
    }

    fn size(self) -> usize {
        2 * self.radius + 1
    }

    fn sums(self) -> usize {
        self.sources.len() * self.size()
    }

    fn source_of(self, filter: usize) -> usize {
        self.sources[filter]
    }

    fn is_odd(self, filter: usize, is_along_x: bool) -> bool {
        self.odd >> (2 * (filter % self.sets_of_taps()) + usize::from(is_along_x)) & 1 == 1
    }

    fn sets_of_taps(self) -> usize {
        if self.is_alike { 1 } else { self.sources.len() }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Bank {
    blueprint: Blueprint,
    taps: Records,
}

/// Centred `taps`, padded with zeros or cut to `radius`.
pub(super) fn fitted(taps: Vec<f64>, radius: usize) -> Vec<f64> {
    let (padding, excess) =
        (radius.saturating_sub(taps.len() / 2), (taps.len() / 2).saturating_sub(radius));
    let taps = taps.into_iter().skip(excess);
    repeat_n(0.0, padding)
        .chain(taps)
        .chain(repeat_n(0.0, radius + 1))
        .take(2 * radius + 1)
        .collect()
}

/// Whether every draw's taps are antisymmetric. Such filters take differences of voxels first, so
/// that a level region gives exactly 0, and not a residue that a ratio would blow up.
pub(super) fn is_odd<D: PartialEq>(draws: &[Option<D>], taps: impl Fn(&D) -> Vec<f64>) -> bool {
    let is_odd = |taps: Vec<f64>| {
        taps.len() % 2 == 1 && taps.iter().zip(taps.iter().rev()).all(|(a, b)| *a == -b)
    };
    let mut distinct = draws.iter().flatten().dedup().peekable();
    distinct.peek().is_some() && distinct.map(taps).all(is_odd)
}

/// The taps that give the same result on the differences between each row and the one before.
fn cumulated(mut taps: Vec<f64>) -> Vec<f64> {
    (1..taps.len()).rev().for_each(|at| taps[at - 1] += taps[at]);
    taps
}

impl Bank {
    /// A bank with `taps(draw, filter, axis)` along each axis whose radius is not 0.
    pub fn new<D: PartialEq>(
        table: &Table,
        mut blueprint: Blueprint,
        draws: &[Option<D>],
        taps: impl Fn(&D, usize, usize) -> Vec<f64>,
    ) -> Self {
        let Blueprint { axis, radius, x_radius, .. } = blueprint;
        let passes = iproduct!(0..blueprint.sets_of_taps(), [(axis, radius), (2, x_radius)]);
        for (bit, (filter, (axis, radius))) in passes.clone().enumerate() {
            let is_odd = radius > 0
                && blueprint.algebra == Algebra::Sum
                && is_odd(draws, |draw| taps(draw, filter, axis));
            blueprint.odd |= u16::from(is_odd) << bit;
        }
        let record = |draw: &D| {
            let fitted_taps = |(filter, (axis, radius))| {
                let taps =
                    fitted(if radius == 0 { vec![1.0] } else { taps(draw, filter, axis) }, radius);
                let is_differenced = axis < 2 && blueprint.is_odd(filter, false);
                if is_differenced { cumulated(taps) } else { taps }
            };
            Vec::from_iter(passes.clone().flat_map(fitted_taps).map(word))
        };
        Self { blueprint, taps: table.records(draws, record) }
    }

    /// Filters an `f32` array. A single filter copies a sample without a draw, and several leave
    /// its result unspecified.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        input.expect_f32("a filter")?;
        let (client, mut shape, blueprint) = (input.client(), input.shape(), self.blueprint);
        if !shape[1].is_multiple_of(blueprint.group) {
            return Err(Error::Mismatch(format!(
                "{input:?} is not in groups of {}",
                blueprint.group
            )));
        }
        shape[1] /= blueprint.group;
        let mut output_shape = shape;
        output_shape[1] *= blueprint.results();
        let output = DeviceArray::empty(client, input.element(), output_shape)?;
        let words = self.taps.arg(client, shape[0])?;
        if input.is_empty() {
            return Ok(output);
        }
        let mut lanes = vector_size(client, shape[4]);
        if !is_cpu(client) {
            lanes = lanes.min(1 << (GPU_SUMS / blueprint.sums()).max(1).ilog2());
        }
        let (marches, walk) =
            Marches::plan_for(client, shape, blueprint.axis, lanes, blueprint.sums());
        let rows_at_once = if is_cpu(client) { 1 } else { GPU_ROWS_AT_ONCE };
        // SAFETY: the marches cover the groups, each of which has its channels in both arrays. Every
        // other index is folded onto its axis, and a record has the taps of both radii.
        unsafe {
            march::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                input.arg(),
                input.arg(),
                output.arg(),
                words,
                self.taps.start,
                marches,
                walk.arg(),
                blueprint,
                rows_at_once,
            );
        }
        Ok(output)
    }
}

/// Each row that is read adds to the sums of all the outputs that it reaches.
#[cube(launch_unchecked)]
fn march(
    _width: Width,
    vectors: &[Voxels],
    voxels: &[f32],
    output: &mut [Voxels],
    words: &[u32],
    records: u32,
    marches: Marches,
    walk: Walk,
    #[comptime] plan: Blueprint,
    #[comptime] rows_at_once: usize,
) {
    let (radius, x_size) = (comptime!(plan.radius as i32), comptime!(2 * plan.x_radius + 1));
    let (group, border) = (comptime!(plan.group), comptime!(plan.border));
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let march = marches.locate(run.row, column);
            let record = record_of(words, records, march.sample);
            if record == 0 {
                if comptime!(plan.sources.len() == 1) {
                    marches.copy::<Lanes>(&march, vectors, output);
                }
            } else {
                let halo = Halo::new::<Lanes>(march.column, marches.width, x_size, border);
                let across = march.cross * marches.cross_stride;
                let source = march.base * comptime!(group as u32) + across;
                let target = march.base * comptime!(plan.results() as u32) + across + march.column;
                let mut taps = Sequence::<Voxels>::new();
                #[unroll]
                for tap in 0..comptime!(plan.sets_of_taps() * (plan.size() + x_size)) {
                    taps.push(all(float_at(words, record + tap)));
                }
                let mut sums = Array::<Voxels>::new(comptime!(plan.sums()));
                #[unroll]
                for tap in 0..comptime!(plan.sums()) {
                    sums[tap] = all(0.0f32);
                }

                let mut earlier = Array::<Voxels>::new(comptime!(plan.sources.len()));
                #[unroll]
                for filter in 0..comptime!(plan.sources.len()) {
                    earlier[filter] = all(0.0f32);
                }

                let (start, end) = (march.start as i32, march.end as i32);
                for first in range_stepped(
                    start - radius,
                    end + radius,
                    comptime!(rows_at_once as i32).runtime(),
                ) {
                    let mut rows = Sequence::<u32>::new();
                    let mut centres = Sequence::<Voxels>::new();
                    #[unroll]
                    for ahead in 0..comptime!(rows_at_once as i32) {
                        let row =
                            source + fold(first + ahead, marches.length, border) * marches.stride;
                        #[unroll]
                        for channel in 0..comptime!(group as u32) {
                            rows.push(row + channel * marches.channel_stride);
                            centres.push(
                                vectors[(row + channel * marches.channel_stride + march.column)
                                    as usize],
                            );
                        }
                    }
                    #[unroll]
                    for ahead in 0..rows_at_once {
                        let step = first + comptime!(ahead as i32);
                        let mut values = Sequence::<Voxels>::new();
                        #[unroll]
                        for at in comptime!(ahead * group)..comptime!((ahead + 1) * group) {
                            let window =
                                halo.around::<Lanes>(centres[at], vectors, voxels, rows[at]);
                            #[unroll]
                            for x in 0..x_size {
                                values.push(window[x]);
                            }
                        }
                        let is_row = exists(step, marches.length, border);
                        let results =
                            add_row(&mut sums, &mut earlier, &values, &taps, is_row, plan);
                        if step - radius >= start && step - radius < end {
                            let at = target + (step - radius) as u32 * marches.stride;
                            #[unroll]
                            for channel in 0..results.len() {
                                output[(at + channel as u32 * marches.channel_stride) as usize] =
                                    results[channel];
                            }
                        }
                    }
                }
            }
        }
    }
}

/// `voxels` has the window along x of each channel. It gives the output that this row completes.
#[cube]
fn add_row(
    sums: &mut Array<Voxels>,
    earlier: &mut Array<Voxels>,
    voxels: &Sequence<Voxels>,
    taps: &Sequence<Voxels>,
    is_row: bool,
    #[comptime] plan: Blueprint,
) -> Sequence<Voxels> {
    let (size, x_size) = (comptime!(plan.size()), comptime!(2 * plan.x_radius + 1));
    let algebra = comptime!(plan.algebra);
    let values = evaluate(voxels, &Sequence::new(), comptime!(plan.before));
    let mut results = Sequence::<Voxels>::new();
    #[unroll]
    for filter in 0..comptime!(plan.sources.len()) {
        let (own, source) = (comptime!(filter * size), comptime!(plan.source_of(filter) * x_size));
        let first = comptime!(filter % plan.sets_of_taps() * (size + x_size));
        let mut value = all(0.0f32);
        if comptime!(plan.is_odd(filter, true)) {
            #[unroll]
            for x in 0..comptime!(plan.x_radius) {
                let rise =
                    values[comptime!(source + x)] - values[comptime!(source + x_size - 1 - x)];
                value = fma(rise, taps[comptime!(first + size + x)], value);
            }
        } else {
            value = term::<Lanes>(values[source], taps[comptime!(first + size)], algebra);
            #[unroll]
            for x in 1..x_size {
                let tap = taps[comptime!(first + size + x)];
                value = accumulate::<Lanes>(value, values[comptime!(source + x)], tap, algebra);
            }
        }
        value = select(is_row, value, all(0.0f32));
        if comptime!(plan.is_odd(filter, false)) {
            let before = earlier[filter];
            earlier[filter] = value;
            value -= before;
        }
        #[unroll]
        for ahead in 1..size {
            let (at, tap) = (comptime!(own + size - ahead), taps[comptime!(first + size - ahead)]);
            sums[at] = accumulate::<Lanes>(sums[comptime!(at - 1)], value, tap, algebra);
        }
        // The first difference reaches beyond the taps, and its sum stays 0.
        if comptime!(!plan.is_odd(filter, false)) {
            sums[own] = term::<Lanes>(value, taps[first], algebra);
        }
        results.push(sums[comptime!(own + size - 1)]);
    }
    evaluate(&results, &Sequence::new(), comptime!(plan.after))
}

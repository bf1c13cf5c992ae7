//! Runs are reduced one by one, and merged by Chan's formula in a fixed order. So the result
//! survives a large mean in `f32`, and is the same from one launch to the next.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result, clear,
    math::{
        missing::is_present,
        summary::{MAXIMUM, MEAN, MINIMUM, STD, SUMMARY_LEN},
        vector::least,
    },
    pointwise::{DeviceExpression, Expression, Voxels, Width, all, are_present},
    walk::{Access, Walk, WalkPlan},
};

// A run's partial result is a summary with the squared deviations in place of STD, and then:
const COUNT: usize = 4;
const SHIFT: usize = 5;
/// What its deviations were multiplied by.
const SCALE: usize = 6;
const PARTIAL_LEN: usize = 7;

/// What [`summarise`] computes, and which voxels it counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Summary {
    has_std: bool,
    skips_zeros: bool,
    skips_missing: bool,
}

impl Summary {
    /// Adds the standard deviation, which looks at each voxel a second time.
    pub fn with_std(self) -> Self {
        Self { has_std: true, ..self }
    }

    /// Sets whether voxels that are 0 are left out.
    pub fn skip_zeros(self, skips_zeros: bool) -> Self {
        Self { skips_zeros, ..self }
    }

    /// Whether voxels that are 0 are left out.
    pub fn skips_zeros(self) -> bool {
        self.skips_zeros
    }

    /// Sets whether NaNs and infinities are left out. A pipeline asks for this wherever there may
    /// be any.
    pub fn skip_missing(self, skips_missing: bool) -> Self {
        Self { skips_missing, ..self }
    }
}

/// Each channel's mean, standard deviation, minimum and maximum, as `[N, C, 1, 1, 4]`. A channel in
/// which nothing counts has zeros.
///
/// # Errors
///
/// If [`Expression::store`] would fail for `voxels`.
pub fn summarise(voxels: &Expression, options: Summary) -> Result<DeviceArray> {
    let (client, element) = (voxels.input.client(), voxels.input.element());
    let [samples, channels, ..] = voxels.input.shape();
    let summaries = DeviceArray::empty(client, element, [samples, channels, 1, 1, SUMMARY_LEN])?;
    let Some((expression, reduce, lanes)) = voxels.prepare(Access::Reduce)? else {
        clear(&summaries);
        return Ok(summaries);
    };
    let runs = reduce.runs_per_row();
    let partials = DeviceArray::empty(client, element, [samples, channels, 1, runs, PARTIAL_LEN])?;
    // One column, so that one plane merges all the runs of a row.
    let merge = WalkPlan::new(client, Access::Reduce, samples * channels, 1);

    // SAFETY: `prepare` has checked the expression against the walk. There is a partial result for
    // each run, and a summary for each row.
    unsafe {
        reduce_runs::launch_unchecked(
            client,
            reduce.cube_count(),
            reduce.cube_dim(),
            lanes,
            expression,
            partials.arg(),
            reduce.arg(),
            options,
        );
        merge_runs::launch_unchecked(
            client,
            merge.cube_count(),
            merge.cube_dim(),
            partials.arg(),
            summaries.arg(),
            runs as u32,
            merge.arg(),
            options.has_std,
        );
    }
    Ok(summaries)
}

/// `value` where `x` counts, and `otherwise` elsewhere.
#[cube]
fn if_counted(x: Voxels, value: Voxels, otherwise: f32, #[comptime] options: Summary) -> Voxels {
    let mut counted = value;
    if options.skips_zeros {
        counted = select_many(x.equal(&all(0.0f32)), all(otherwise), counted);
    }
    if options.skips_missing {
        counted = select_many(are_present(x), counted, all(otherwise));
    }
    counted
}

/// The power of two that brings `size` near 1. Squares then neither overflow nor vanish, and no bit changes.
#[cube]
fn scale_for(size: f32) -> f32 {
    let exponent = ((u32::reinterpret(size) >> 23) & 0xff).clamp(1, 253);
    f32::reinterpret((254 - exponent) << 23)
}

#[cube(launch_unchecked)]
fn reduce_runs(
    _width: Width,
    expression: &DeviceExpression,
    partials: &mut [f32],
    walk: Walk,
    #[comptime] options: Summary,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        // Small deviations from a large mean survive only relative to one of the values.
        let mut shift = 0.0f32;
        if options.has_std {
            let first = expression.at(run.row, 0u32);
            shift = if_counted(first, first, f32::INFINITY, options).extract(0usize);
        }
        if comptime!(options.has_std && (options.skips_zeros || options.skips_missing)) {
            // If the channel's first voxel does not count, the run's least serves.
            if !is_present::<f32>(shift) {
                let mut lows = all(f32::INFINITY);
                for column in range_stepped(run.first, run.end, walk.lanes()) {
                    let x = expression.at(run.row, column);
                    lows = lows.min(if_counted(x, x, f32::INFINITY, options));
                }
                let low = walk.plane_min(least(lows));
                shift = select(is_present::<f32>(low), low, 0.0f32);
            }
        }

        let mut counts = all(0.0f32);
        let mut sums = all(0.0f32);
        let mut lows = all(f32::INFINITY);
        let mut highs = all(f32::NEG_INFINITY);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let x = expression.at(run.row, column);
            counts += if_counted(x, all(1.0f32), 0.0f32, options);
            sums += if_counted(x, x - all(shift), 0.0f32, options);
            let low = if_counted(x, x, f32::INFINITY, options);
            let high = if_counted(x, x, f32::NEG_INFINITY, options);
            lows = select_many(low.less_than(&lows), low, lows);
            highs = select_many(high.greater_than(&highs), high, highs);
        }
        let count = walk.plane_sum::<f32>(counts.vector_sum());
        let mean = walk.plane_sum::<f32>(sums.vector_sum()) / count.max(1.0);
        let low = walk.plane_min(least(lows));
        let high = -walk.plane_min(least(-highs));

        let mut squares = 0.0f32;
        let scale = scale_for((high - shift).abs().max((low - shift).abs()));
        if options.has_std {
            let mut sums = all(0.0f32);
            for column in range_stepped(run.first, run.end, walk.lanes()) {
                let x = expression.at(run.row, column);
                let deviation =
                    if_counted(x, x - all(shift) - all(mean), 0.0f32, options) * all(scale);
                sums += deviation * deviation;
            }
            squares = walk.plane_sum::<f32>(sums.vector_sum());
        }

        if run.first == run.start {
            let at = index as usize * PARTIAL_LEN;
            partials[at + MEAN] = mean;
            partials[at + STD] = squares;
            partials[at + MINIMUM] = low;
            partials[at + MAXIMUM] = high;
            partials[at + COUNT] = count;
            partials[at + SHIFT] = shift;
            partials[at + SCALE] = scale;
        }
    }
}

#[cube(launch_unchecked)]
fn merge_runs(
    partials: &[f32],
    summaries: &mut [f32],
    runs: u32,
    walk: Walk,
    #[comptime] has_std: bool,
) {
    for row in walk.first_run()..walk.end_run() {
        let lane = walk.run(row).first;
        let first = (row * runs) as usize * PARTIAL_LEN;

        // Runs differ in their shifts only if the channel's first voxel does not count.
        let mut shift = 0.0f32;
        if has_std {
            let mut greatest = f32::NEG_INFINITY.runtime();
            for run in range_stepped(lane, runs, walk.lanes()) {
                let at = first + run as usize * PARTIAL_LEN;
                let own = partials[at + SHIFT];
                greatest = select(partials[at + COUNT] > 0.0, greatest.max(own), greatest);
            }
            greatest = walk.plane_max(greatest);
            shift = select(is_present::<f32>(greatest), greatest, 0.0f32);
        }

        let mut count = 0.0f32;
        let mut sum = 0.0f32;
        let mut low = f32::INFINITY.runtime();
        let mut high = f32::NEG_INFINITY.runtime();
        for run in range_stepped(lane, runs, walk.lanes()) {
            let at = first + run as usize * PARTIAL_LEN;
            count += partials[at + COUNT];
            sum += partials[at + COUNT] * mean_of_run(partials, at, shift);
            low = low.min(partials[at + MINIMUM]);
            high = high.max(partials[at + MAXIMUM]);
        }
        let count = walk.plane_sum::<f32>(count);
        let mean = walk.plane_sum::<f32>(sum) / count.max(1.0);
        let low = select(count > 0.0, walk.plane_min(low), 0.0f32);
        let high = select(count > 0.0, walk.plane_max(high), 0.0f32);

        let mut squares = 0.0f32;
        let scale = scale_for(high - low);
        if has_std {
            for run in range_stepped(lane, runs, walk.lanes()) {
                let at = first + run as usize * PARTIAL_LEN;
                if partials[at + COUNT] > 0.0 {
                    let deviation = (mean_of_run(partials, at, shift) - mean) * scale;
                    let ratio = scale / partials[at + SCALE];
                    let within = partials[at + STD] * ratio * ratio;
                    squares += within + partials[at + COUNT] * deviation * deviation;
                }
            }
            squares = walk.plane_sum::<f32>(squares);
        }

        if lane == 0 {
            let at = row as usize * SUMMARY_LEN;
            summaries[at + MEAN] = shift + mean;
            // Rounding must not give a constant channel a deviation.
            summaries[at + STD] = select(low == high, 0.0f32, (squares / count).sqrt() / scale);
            summaries[at + MINIMUM] = low;
            summaries[at + MAXIMUM] = high;
        }
    }
}

/// The mean of the run whose partial result is at `at`, relative to `shift`.
#[cube]
fn mean_of_run(partials: &[f32], at: usize, shift: f32) -> f32 {
    partials[at + MEAN] + (partials[at + SHIFT] - shift)
}

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// Maps each channel of the `chosen` samples from its least and greatest value onto 0 and 1.
///
/// A constant channel becomes zeros. NaNs stay, and do not count. The extremes stay on the device.
pub fn min_max(voxels: &mut DeviceArray, chosen: &[bool]) -> Result<()> {
    voxels.expect_f32("min-max")?;
    let chosen = voxels.per_sample(chosen.iter().map(|&chosen| [chosen.into()]))?;
    if voxels.is_empty() {
        return Ok(());
    }
    let (client, [samples, channels, ..]) = (voxels.client(), voxels.shape());
    let (rows, len) = (samples * channels, voxels.len() / (samples * channels));
    let vector = vector_size(client, len);
    let reduce = WalkPlan::new(client, Access::Reduce, rows, len / vector);
    // One column, so that one team merges all the runs of a row.
    let merge = WalkPlan::new(client, Access::Reduce, rows, 1);
    let stream = WalkPlan::new(client, Access::Stream, rows, len / vector);
    let pairs =
        |count| DeviceArray::empty(client, voxels.element(), [samples, channels, 1, count, 2]);
    let (partials, extremes) = (pairs(reduce.runs_per_row())?, pairs(1)?);
    // SAFETY: the walks cover exactly the rows of `voxels`, with a pair of partials for each run,
    // a pair of extremes for each row, and a flag for each sample.
    unsafe {
        reduce_runs::launch_unchecked(
            client,
            reduce.cube_count(),
            reduce.cube_dim(),
            vector,
            voxels.arg(),
            partials.arg(),
            reduce.arg(),
        );
        merge_runs::launch_unchecked(
            client,
            merge.cube_count(),
            merge.cube_dim(),
            partials.arg(),
            extremes.arg(),
            reduce.runs_per_row() as u32,
            merge.arg(),
        );
        rescale::launch_unchecked(
            client,
            stream.cube_count(),
            stream.cube_dim(),
            vector,
            voxels.arg(),
            extremes.arg(),
            chosen,
            channels as u32,
            stream.arg(),
        );
    }
    Ok(())
}

/// Writes each run's least value, and the least of its negated values.
#[cube(launch_unchecked)]
fn reduce_runs<N: Size>(voxels: &[Vector<f32, N>], partials: &mut [f32], walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let mut lows = Vector::<f32, N>::new(f32::MAX);
        let mut highs = Vector::<f32, N>::new(f32::MIN);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let values = voxels[(run.offset + column) as usize];
            lows = select_many(values.less_than(&lows), values, lows);
            highs = select_many(values.greater_than(&highs), values, highs);
        }
        let mut low = lows.extract(0usize);
        let mut high = highs.extract(0usize);
        #[unroll]
        for lane in 1..N::value() {
            low = low.min(lows.extract(lane));
            high = high.max(highs.extract(lane));
        }
        let (low, negated_high) = (walk.team_min(low), walk.team_min(-high));
        if run.first == run.start {
            partials[2 * index as usize] = low;
            partials[2 * index as usize + 1] = negated_high;
        }
    }
}

#[cube(launch_unchecked)]
fn merge_runs(partials: &[f32], extremes: &mut [f32], runs: u32, walk: Walk) {
    for row in walk.first_run()..walk.end_run() {
        let lane = walk.run(row).first;
        #[unroll]
        for end in 0..2usize {
            let mut least = partials[2 * (row * runs) as usize + end];
            for run in range_stepped(lane, runs, walk.lanes()) {
                least = least.min(partials[2 * (row * runs + run) as usize + end]);
            }
            let least = walk.team_min(least);
            if lane == 0 {
                extremes[2 * row as usize + end] = least;
            }
        }
    }
}

#[cube(launch_unchecked)]
fn rescale<N: Size>(
    voxels: &mut [Vector<f32, N>],
    extremes: &[f32],
    chosen: &[u32],
    channels: u32,
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        if chosen[(run.row / channels) as usize] != 0 {
            let low = extremes[2 * run.row as usize];
            let range = -extremes[2 * run.row as usize + 1] - low;
            // Dividing, unlike multiplying by a reciprocal, gives exactly 1 at the top.
            let range = Vector::<f32, N>::new(select(range > 0.0, range, 1.0f32));
            for column in range_stepped(run.first, run.end, walk.lanes()) {
                let at = (run.offset + column) as usize;
                voxels[at] = (voxels[at] - Vector::new(low)) / range;
            }
        }
    }
}

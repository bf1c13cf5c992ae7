//! The mean and standard deviation of each channel of each sample.
//!
//! Each run is reduced in two passes, and runs are merged by Chan's formula in a fixed order. So
//! the result survives a large mean in `f32`, and is the same from one launch to the next.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// Returns `[N, C, 1, 1, 2]`: the mean, then the population's standard deviation.
pub(super) fn moments(voxels: &DeviceArray) -> Result<DeviceArray> {
    let client = voxels.client();
    let [samples, channels, depth, height, width] = voxels.shape();
    let (rows, len) = (samples * channels, depth * height * width);
    let vector = vector_size(client, len);
    let reduce = WalkPlan::new(client, Access::Reduce, rows, len / vector);
    // One column, so that one team merges all the runs of a row.
    let merge = WalkPlan::new(client, Access::Reduce, rows, 1);
    let partials = DeviceArray::empty(
        client,
        voxels.element(),
        [samples, channels, 1, reduce.runs_per_row(), 2],
    )?;
    let moments = DeviceArray::empty(client, voxels.element(), [samples, channels, 1, 1, 2])?;

    // SAFETY: the walks cover exactly the rows of `voxels`, with a pair of partials for each run
    // and a pair of moments for each row.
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
            voxels.arg(),
            partials.arg(),
            moments.arg(),
            len as u32,
            reduce.run_length() * vector as u32,
            merge.arg(),
        );
    }
    Ok(moments)
}

/// Writes each run's mean and sum of squared deviations.
///
/// Values are taken relative to the row's first, so that a constant row gives exact zeros.
#[cube(launch_unchecked)]
fn reduce_runs<N: Size>(voxels: &[Vector<f32, N>], partials: &mut [f32], walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let first = Vector::<f32, N>::new(voxels[run.offset as usize].extract(0usize));

        let mut sum = Vector::<f32, N>::new(0.0f32);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            sum += voxels[(run.offset + column) as usize] - first;
        }
        let count = (run.end - run.start) * N::value() as u32;
        let mean = walk.team_sum(sum.vector_sum()) / count as f32;

        let mut squares = Vector::<f32, N>::new(0.0f32);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let deviation = voxels[(run.offset + column) as usize] - first - Vector::new(mean);
            squares += deviation * deviation;
        }
        let squares = walk.team_sum(squares.vector_sum());

        if run.first == run.start {
            partials[2 * index as usize] = mean;
            partials[2 * index as usize + 1] = squares;
        }
    }
}

#[cube(launch_unchecked)]
fn merge_runs(
    voxels: &[f32],
    partials: &[f32],
    moments: &mut [f32],
    len: u32,
    run_length: u32,
    walk: Walk,
) {
    let runs = (len - 1) / run_length + 1;
    for row in walk.first_run()..walk.end_run() {
        let lane = walk.run(row).first;

        let mut sum = 0.0f32;
        for run in range_stepped(lane, runs, walk.lanes()) {
            let count = run_length.min(len - run * run_length) as f32;
            sum += count * partials[2 * (row * runs + run) as usize];
        }
        let mean = walk.team_sum(sum) / len as f32;

        let mut squares = 0.0f32;
        for run in range_stepped(lane, runs, walk.lanes()) {
            let count = run_length.min(len - run * run_length) as f32;
            let at = 2 * (row * runs + run) as usize;
            let deviation = partials[at] - mean;
            squares += partials[at + 1] + count * deviation * deviation;
        }
        let variance = walk.team_sum(squares) / len as f32;

        if lane == 0 {
            moments[2 * row as usize] = voxels[(row * len) as usize] + mean;
            moments[2 * row as usize + 1] = variance.sqrt();
        }
    }
}

use cubecl::prelude::*;

use super::moments::moments;
use crate::{
    DeviceArray, Result,
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// Gives each channel of the `chosen` samples mean 0 and standard deviation 1.
///
/// A constant channel becomes zeros. The statistics stay on the device.
pub fn z_score(voxels: &mut DeviceArray, chosen: &[bool]) -> Result<()> {
    voxels.expect_f32("z-score")?;
    let chosen = voxels.per_sample(chosen.iter().map(|&chosen| [chosen.into()]))?;
    if voxels.is_empty() {
        return Ok(());
    }
    let client = voxels.client();
    let [samples, channels, ..] = voxels.shape();
    let len = voxels.len() / (samples * channels);
    let vector = vector_size(client, len);
    let walk = WalkPlan::new(client, Access::Stream, samples * channels, len / vector);
    let moments = moments(voxels)?;
    // SAFETY: the walk covers exactly `voxels`; there are moments per row and a flag per sample.
    unsafe {
        standardise::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            vector,
            voxels.arg(),
            moments.arg(),
            chosen,
            channels as u32,
            walk.arg(),
        );
    }
    Ok(())
}

#[cube(launch_unchecked)]
fn standardise<N: Size>(
    voxels: &mut [Vector<f32, N>],
    moments: &[f32],
    chosen: &[u32],
    channels: u32,
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        if chosen[(run.row / channels) as usize] != 0 {
            let mean = Vector::<f32, N>::new(moments[2 * run.row as usize]);
            let std = moments[2 * run.row as usize + 1];
            let scale = Vector::<f32, N>::new(select(std == 0.0, 0.0f32, 1.0 / std));
            for column in range_stepped(run.first, run.end, walk.lanes()) {
                let at = (run.offset + column) as usize;
                voxels[at] = (voxels[at] - mean) * scale;
            }
        }
    }
}

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    random::normal,
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// The noise of one sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Noise {
    /// The standard deviation. At 0 the sample is left as it is.
    pub std: f32,
    /// With a voxel's index in its sample, this fixes the voxel's noise.
    pub key: u64,
}

impl Noise {
    /// Noise of standard deviation `std`, drawn under `key`.
    pub const fn new(std: f32, key: u64) -> Self {
        Self { std, key }
    }
}

/// Adds independent normal noise to every voxel.
pub fn add_gaussian_noise(voxels: &mut DeviceArray, noise: &[Noise]) -> Result<()> {
    voxels.expect_f32("Gaussian noise")?;
    let words =
        noise.iter().map(|noise| [noise.std.to_bits(), noise.key as u32, (noise.key >> 32) as u32]);
    let parameters = voxels.per_sample(words)?;
    if voxels.is_empty() {
        return Ok(());
    }
    let client = voxels.client();
    let len = voxels.len() / noise.len();
    let vector = vector_size(client, len);
    let walk = WalkPlan::new(client, Access::Stream, noise.len(), len / vector);
    // SAFETY: the walk covers exactly `voxels`, and there are three parameters per row.
    unsafe {
        add_noise::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            vector,
            voxels.arg(),
            parameters,
            walk.arg(),
        );
    }
    Ok(())
}

#[cube(launch_unchecked)]
fn add_noise<N: Size>(voxels: &mut [Vector<f32, N>], parameters: &[u32], walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let at = 3 * run.row as usize;
        let std = f32::reinterpret(parameters[at]);
        let key_low = parameters[at + 1];
        let key_high = parameters[at + 2];
        if std != 0.0 {
            for column in range_stepped(run.first, run.end, walk.lanes()) {
                let noise = normal::<N>(column * N::value() as u32, key_low, key_high);
                voxels[(run.offset + column) as usize] += noise * Vector::new(std);
            }
        }
    }
}

//! What the unit tests share.

use itertools::iproduct;
use voxfeed::{Device, Volume};

use crate::fiber::{Fiber, Zyx};

/// The one that `VOXFEED_TEST_DEVICE` names, or the CPU.
pub fn device() -> Device {
    std::env::var("VOXFEED_TEST_DEVICE").unwrap_or("cpu".into()).parse().unwrap()
}

pub fn volume(shape: [usize; 3], voxel: impl Fn(Zyx) -> f64) -> Volume {
    let places = iproduct!(0..shape[0], 0..shape[1], 0..shape[2]);
    let voxels = places.map(|(z, y, x)| voxel(Zyx::new(z as f64, y as f64, x as f64)) as f32);
    Volume::from_vec(&shape, voxels.collect()).unwrap()
}

pub fn fiber(points: &[[f64; 3]]) -> Fiber {
    Fiber::from_line(&Vec::from_iter(points.iter().copied().map(Zyx::from)))
}

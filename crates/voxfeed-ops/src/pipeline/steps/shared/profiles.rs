//! Gains that are a sum of one profile for each axis.

use crate::pipeline::custom::*;

/// The place of `index`, from 0 at the first voxel to 1 at the last. A single voxel is at `alone`.
pub fn along(length: usize, index: usize, alone: f64) -> f64 {
    if length > 1 { index as f64 / (length - 1) as f64 } else { alone }
}

/// The number of axes that are longer than a voxel, and at least 1.
pub fn long_axes(lengths: [usize; 3]) -> f64 {
    lengths.iter().filter(|&&length| length > 1).count().max(1) as f64
}

#[cube]
pub fn profile_sum(site: &Site) -> Voxels {
    site.profile(0usize) + site.profile(1usize) + site.profile(2usize)
}

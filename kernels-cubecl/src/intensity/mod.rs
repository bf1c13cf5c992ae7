//! Kernels that change the values of `f32` voxels in place, with parameters per sample.

mod moments;
mod noise;
mod z_score;

pub use noise::{Noise, add_gaussian_noise};
pub use z_score::z_score;

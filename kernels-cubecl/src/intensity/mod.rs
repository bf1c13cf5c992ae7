//! Kernels that change the values of `f32` voxels, with parameters per sample.

mod min_max;
mod moments;
mod narrow;
mod noise;
mod z_score;

pub use min_max::min_max;
pub use narrow::{Half, narrow};
pub use noise::{Noise, add_gaussian_noise};
pub use z_score::z_score;

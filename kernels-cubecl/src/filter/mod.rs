//! Kernels that make each voxel from a neighbourhood.

mod downsample;

pub use downsample::{Reduction, downsample};

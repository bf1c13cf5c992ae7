//! Kernels whose result at a voxel depends on its neighbours.

mod downsample;
mod march;
mod median;
mod network;
mod separable;
mod sharpen;

pub use downsample::{Reduction, downsample};
pub use median::Median;
pub use separable::Pass;
pub use sharpen::Sharpen;

//! Kernels that change the type of voxels.

mod narrow;

pub use narrow::{Half, narrow};

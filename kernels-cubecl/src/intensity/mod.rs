//! Kernels that change the type of voxels.

mod clahe;
mod histogram;
mod narrow;

pub use clahe::Clahe;
pub use histogram::{equalize, match_histogram, otsu};
pub use narrow::{Half, narrow};

//! Kernels that move voxels, with parameters per sample.

mod flip;

pub use flip::flip;

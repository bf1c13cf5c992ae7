//! Kernels whose result at a voxel depends on its neighbours.

mod algebra;
mod bank;
mod downsample;
mod footprint;
mod fourier;
mod gaussian;
mod halo;
mod march;
mod median;
mod network;
mod recurrence;
mod separable;
mod sharpen;
mod structure_tensor;

pub use algebra::Algebra;
pub use downsample::{Gaps, Pooling, downsample, downsample_present};
pub use footprint::FootprintFilter;
pub use fourier::Fourier;
pub use gaussian::{gaussian_radius, gaussian_taps};
pub use median::Median;
pub use recurrence::Recurrence;
pub use separable::SeparablePass;
pub use sharpen::SharpenFilter;
pub use structure_tensor::{StructureTensorFilter, TensorTaps};

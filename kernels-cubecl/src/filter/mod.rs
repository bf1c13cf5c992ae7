//! Kernels whose result at a voxel depends on its neighbours.

mod algebra;
mod bank;
mod downsample;
mod footprint;
mod gaussian;
mod march;
mod margins;
mod median;
mod network;
mod recurrence;
mod separable;
mod sharpen;
mod tensor;

pub use algebra::Algebra;
pub use downsample::{Gaps, Reduction, downsample, downsample_present};
pub use footprint::Footprint;
pub use gaussian::{gaussian_radius, gaussian_taps};
pub use median::Median;
pub use recurrence::Recurrence;
pub use separable::Pass;
pub use sharpen::Sharpen;
pub use tensor::{StructureTensor, TensorFilter};

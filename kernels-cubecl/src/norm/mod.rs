//! Instance norm with a leaky ReLU, and its gradients, for a model's layers.
//!
//! The arrays are `f16`, `bf16` or `f32`, and all arithmetic is in `f32`. Any strides will do, but
//! the fast case is channels-last with a multiple of 8 channels. Results are channels-last.
//!
//! Each pass reads its arrays twice: once for sums over short stripes of voxels, which a small
//! kernel merges, and once for the result. The order of all sums is fixed, so results repeat exactly.

mod backward;
mod coefficients;
mod forward;
mod stripes;

pub use backward::{Gradients, instance_norm_gradients};
pub use forward::{Affine, Normalized, instance_norm};
pub use stripes::fits;

//! A model's 3D convolutions and their gradients, on a GPU's matrix units.
//!
//! Each is a product of matrices, one of which never exists in memory: it has a row for each output
//! voxel, and a column for each channel under each tap of the window. A cube copies the *patch* of
//! input under its *tile* of outputs into shared memory, once, and reads all those rows from there.
//!
//! Arrays are `f16` or `bf16` with any strides, sums are `f32`, and results are channels-last. Sums
//! have a fixed order, so equal arguments give equal bits on one kind of device. Tile sizes follow
//! from the shapes by rule, with no timing. The CPU emulates the matrix units, which is only fast
//! enough for tests.

mod arrange;
mod block;
mod correlation;
mod forward;
mod fragments;
mod gradients;
mod join;
mod patch;
mod plan;
mod product;
mod steps;
mod weights;
mod window;

pub use arrange::{arranged, fits};
pub use forward::{convolve, convolve_transposed};
pub use fragments::has_matrix_units;
pub use gradients::{Gradients, channel_sums, parameter_gradients};
pub use join::join_channels;
pub use window::Window;

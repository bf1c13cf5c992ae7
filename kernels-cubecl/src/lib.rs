//! voxfeed's CubeCL kernels and their launchers. Every kernel runs on CUDA and on the CPU.
//!
//! A launcher checks its arguments, queues work on the calling thread's stream, and returns. It
//! never waits for the device. Per-voxel arithmetic is written once; [`walk`] holds the only
//! difference between the devices.
//!
//! A launcher with parameters for each sample works in two stages. Its `new` writes them to a
//! [`Table`], on any thread. Its `launch` runs the kernel. A sample whose parameters are `None`
//! passes through unchanged.

mod array;
mod border;
mod error;
pub mod filter;
pub mod intensity;
pub mod labels;
mod order;
pub mod pointwise;
pub mod random;
pub mod sample;
pub mod statistics;
mod table;
pub mod walk;
pub mod warp;

pub use array::DeviceArray;
pub use border::Border;
pub use error::{Error, Result};
pub use table::Table;

//! voxfeed's CubeCL kernels and their launchers. Every kernel runs on CUDA and on the CPU.
//!
//! A launcher checks its arguments, queues work on the calling thread's stream, and returns. It
//! never waits for the device. Per-voxel arithmetic is written once; [`walk`] holds the only
//! difference between the devices.

mod array;
mod error;
pub mod filter;
pub mod intensity;
pub mod labels;
pub mod random;
pub mod sample;
pub mod walk;
pub mod warp;

pub use array::DeviceArray;
pub use error::{Error, Result};

//! voxfeed's CubeCL kernels and their launchers. Every kernel runs on CUDA and on the CPU.
//!
//! A launcher checks its arguments, queues work on the calling thread's stream, and returns. It
//! never waits for the device. Per-voxel arithmetic is written once; [`walk`] holds the only
//! difference between the devices.
//!
//! A launcher with parameters for each sample works in two stages. Its `new` writes them to a
//! [`Table`], on any thread. Its `launch` runs the kernel. A sample whose parameters are `None`
//! passes through unchanged.
//!
//! The primitives in [`scan`], [`histopyramid`], [`components`], [`sparse`] and [`mesh`] work in
//! the caller's [`Scratch`], and leave each count on the device as a [`Total`].

pub mod combine;
pub mod components;
pub mod decode;
mod error;
pub mod features;
pub mod filter;
pub mod histopyramid;
pub mod intensity;
pub mod labels;
mod math;
mod memory;
pub mod mesh;
pub mod missing;
pub mod morphology;
pub mod pointwise;
pub mod precision;
pub mod random;
pub mod sample;
pub mod scan;
mod selection;
pub mod skeleton;
pub mod sparse;
pub mod statistics;
pub mod tensor;
pub mod walk;
pub mod warp;

pub use error::{Error, Result};
pub use math::{border::Border, rank::Rank};
pub use memory::{DeviceArray, DevicePointer, Scratch, Table, Total, clear};
pub use selection::{Match, Selection};

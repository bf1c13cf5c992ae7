//! voxfeed's CubeCL kernels and their launchers. Every kernel runs on CUDA and on the CPU.
//!
//! A launcher checks its arguments, queues work on the calling thread's stream, and returns. It
//! waits for the device only where it says so. Per-voxel arithmetic is written once, and [`walk`]
//! shares it out in the way that suits each device.
//!
//! | Modules | Job |
//! |---|---|
//! | [`decode`], [`sample`] | From compressed chunks to bricks, and from bricks to crops |
//! | [`warp`], [`filter`] | Moving voxels, and functions of a voxel's neighbours |
//! | [`pointwise`], [`combine`], [`random`] | Functions of one voxel, and of several channels at one voxel |
//! | [`statistics`], [`intensity`], [`precision`], [`missing`] | Statistics, histograms, conversions of type, and missing voxels |
//! | [`tiles`], [`blend`] | Parts of an array that is too large for a device, and blending a model's tiles |
//! | [`conv`], [`norm`] | A model's convolutions and instance norm, and their gradients |
//! | [`labels`], [`morphology`], [`skeleton`], [`features`], [`tensor`] | Analysis of ids, masks and images |
//! | [`scan`], [`histopyramid`], [`components`], [`sparse`], [`mesh`] | Primitives, which work in the caller's [`Scratch`] and leave each count on the device as a [`Total`] |
//!
//! A launcher with parameters for each sample works in two stages. Its `new` writes them to a
//! [`Table`], on any thread, and its `launch` runs the kernel. The parameters usually come as
//! `draws`, a slice with the random values that were drawn for each sample. A sample whose draw is
//! `None` passes through unchanged.
//!
//! # Errors
//!
//! Besides the errors that it lists, a launcher fails if its arrays are on different devices, or if
//! an array that it makes has more than 2^31 elements or does not fit the device.
//!
//! # Soundness
//!
//! Kernels check no bounds, so launchers establish them. No kernel trusts a count, an offset or an
//! index in memory that its caller can write: what a kernel trusts stays private, and all else is
//! checked on the device. Threads that write one array at once get unspecified values, as they do
//! in PyTorch.

pub mod blend;
pub mod combine;
pub mod components;
pub mod conv;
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
pub mod norm;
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
pub mod tiles;
pub mod walk;
pub mod warp;

pub use error::{Error, Result};
pub use math::{border::Border, rank::Rank};
pub use memory::{
    DeviceArray, DevicePointer, GpuGauge, Loan, Scratch, StridedArray, Table, Total, clear,
};
pub use selection::{Match, Selection};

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

mod array;
mod bits;
mod border;
mod claim;
mod clear;
pub mod components;
#[doc(hidden)]
pub mod decode;
mod error;
#[doc(hidden)]
pub mod features;
pub mod filter;
#[doc(hidden)]
pub mod fourier;
pub mod histopyramid;
#[doc(hidden)]
pub mod intensity;
#[doc(hidden)]
pub mod labels;
mod lines;
pub mod mesh;
#[doc(hidden)]
pub mod missing;
#[doc(hidden)]
pub mod mix;
pub mod morphology;
mod order;
pub mod pointwise;
pub mod random;
pub mod sample;
pub mod scan;
mod scratch;
mod search;
mod selection;
pub mod skeleton;
pub mod sparse;
pub mod statistics;
mod table;
#[doc(hidden)]
pub mod tensor;
mod total;
pub mod walk;
pub mod warp;

pub use array::DeviceArray;
pub use border::Border;
pub use claim::Claim;
pub use clear::clear;
pub use error::{Error, Result};
pub use scratch::Scratch;
pub use selection::Selection;
pub use table::Table;
pub use total::Total;

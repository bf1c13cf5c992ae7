//! How units share out a grid of rows and columns: the one thing that differs between devices.
//!
//! Rows are cut into *runs*. On a GPU the units of a plane (a warp) share a run as its *lanes*, with
//! neighbouring lanes on neighbouring columns. On the CPU a plane is one thread, which takes a long
//! stretch of runs. A kernel is the same for both:
//!
//! ```
//! # mod voxfeed { pub use voxfeed_kernels as kernels; }
//! use cubecl::prelude::*;
//! use voxfeed::kernels::{DeviceArray, walk::{Access, Walk, WalkPlan}};
//!
//! #[cube(launch_unchecked)]
//! fn double(input: &[f32], output: &mut [f32], walk: Walk) {
//!     for index in walk.first_run()..walk.end_run() {
//!         let run = walk.run(index);
//!         for column in range_stepped(run.first, run.end, walk.lanes()) {
//!             let at = (run.offset + column) as usize;
//!             output[at] = 2.0 * input[at];
//!         }
//!     }
//! }
//!
//! /// `input` is `f32`.
//! fn doubled(input: &DeviceArray) -> voxfeed::kernels::Result<DeviceArray> {
//!     let (client, output) = (input.client(), input.empty_like()?);
//!     let walk = WalkPlan::new(client, Access::Stream, 1, input.len());
//!     let (cubes, units) = (walk.cube_count(), walk.cube_dim());
//!     // SAFETY: the walk covers both arrays, and no more.
//!     unsafe { double::launch_unchecked(client, cubes, units, input.arg(), output.arg(), walk.arg()) };
//!     Ok(output)
//! }
//! # fn main() {}
//! ```
//!
//! A flat list of independent items needs less: [`items`] in the kernel, and [`spread`] to launch it.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

pub(crate) mod cube;
mod grid;
mod hardware;
mod lines;
mod list;
mod pieces;
pub(crate) mod plane;
mod rows;
mod runs;

pub(crate) use grid::{Coordinates, VoxelGrid};
pub use hardware::vector_size;
pub(crate) use hardware::{WIDEST_VECTOR, is_cpu};
pub(crate) use lines::Lines;
pub use list::{items, spread};
pub(crate) use pieces::{RowPiece, RowPieces};
pub(crate) use rows::{Row, Rows};
pub use runs::{Access, Run, RunExpand, Walk, WalkExpand, WalkLaunch, WalkPlan};

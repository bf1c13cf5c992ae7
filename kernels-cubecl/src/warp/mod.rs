//! Kernels that move voxels, with parameters per sample.
//!
//! A [`Route`] is any number of [`Stage`]s. Each output voxel follows it back to the input, which is
//! then resampled once.

mod affine;
mod axis_tables;
mod cell;
mod elastic;
mod orient;
mod parameters;
mod points;
mod reach;
mod regrid;
mod resample;
mod resize;
mod route;
mod stage;
pub(crate) mod trace;
mod window;

pub use affine::AffineMap;
pub use elastic::{Deformation, ElasticField};
pub use orient::Direction;
pub use reach::Reach;
pub use regrid::{Blend, Regrid};
pub use resample::Resampling;
pub(crate) use resample::largest_coverage;
pub use resize::Resize;
pub use route::Route;
pub use stage::{Margins, Stage};
pub use window::Window;

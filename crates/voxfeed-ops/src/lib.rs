//! Images on a device: sampling them out of volumes through a brick cache, transforming them, and
//! analysing them.
//!
//! Most programs use this crate through the `voxfeed` crate.

pub mod analysis;
mod arrays;
mod convert;
mod crop;
mod device;
mod dlpack;
mod error;
mod form;
mod image;
#[cfg(feature = "cuda")]
mod kernel_cache;
mod meaning;
pub mod pipeline;
pub mod sampler;
mod seed;
mod surface;
mod voxel_shape;

pub use arrays::{Arrays, Fence, Role};
pub use convert::Conversion;
pub use crop::{Crop, Space};
pub use device::Device;
pub use dlpark;
pub use error::{Error, Result};
pub use image::Image;
pub use seed::{SampleRng, Seed};
pub use surface::Layers;
use voxfeed_io::DataType;
pub use voxfeed_kernels::sample::Interpolation;

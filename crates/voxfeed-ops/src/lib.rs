//! Images on a device: sampling them out of volumes through a brick cache, and transforming them.
//!
//! Most programs use this crate through the `voxfeed` crate.

mod arrays;
mod crop;
mod device;
mod error;
mod image;
pub mod pipeline;
pub mod sampler;
mod seed;

pub use arrays::{Arrays, Role};
pub use crop::Crop;
pub use device::Device;
pub use error::{Error, Result};
pub use image::Image;
pub use seed::{SampleRng, Seed};
pub use voxfeed_kernels::sample::Interpolation;

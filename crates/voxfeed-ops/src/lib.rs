//! Images on a device: sampling them out of volumes through a brick cache, transforming them, and
//! analysing them.
//!
//! Most programs use this crate through the `voxfeed` crate.
//!
//! | Module | Job |
//! |---|---|
//! | [`sampler`] | From [`Crop`]s of volumes to an [`Image`] |
//! | [`pipeline`] | Steps that transform batches of images, and recipes of them |
//! | [`analysis`] | Single steps, components, meshes and scans |
//! | [`sheet`] | Pictures of batches |
//! | [`loading`] | The sampler and the pipeline together, for a loader that looks ahead |

pub mod analysis;
mod conversion;
mod crop;
mod device;
mod error;
mod image;
pub mod loading;
pub mod pipeline;
pub mod sampler;
mod seed;
pub mod sheet;

pub use conversion::Conversion;
pub use crop::{Crop, Layers, Space};
pub use cubecl::bytes::Bytes;
pub use device::{Device, keep_compiled_kernels};
pub use dlpark;
pub use error::{Error, Result};
pub use image::{Arrays, Exporter, Image, Role};
pub use seed::{SampleRng, Seed};
pub use sheet::Sheet;
pub use voxfeed_kernels::sample::Interpolation;

/// What the expansion of [`step!`](pipeline::custom::step) names. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::pipeline::settings::{
        AnySetting, Declaration, Declared, RecipeTable, SettingError,
    };
}

//! Feeds [Burn](https://burn.dev) with batches from images too large for memory.
//!
//! A [`Dataset`] describes each sample as a few [`Crop`]s of [`Volume`]s. A [`DataLoader`] fetches
//! the bricks that those touch, samples and augments them in CubeCL kernels, and delivers each
//! [`Batch`] as Burn tensors that are already on the device.
//!
//! ```
//! use burn::Tensor;
//! use voxfeed::prelude::*;
//!
//! # let scan = Volume::from_vec(&[64; 3], vec![7u8; 64 * 64 * 64])?;
//! # /*
//! let scan = Volume::open("scan.zarr")?;
//! # */
//! let crops = RandomCrops::new([Case::new("ct", scan)], [16; 3], 64)?;
//! let device = voxfeed::burn_device(&voxfeed::Device::best()?);
//! let loader = DataLoader::builder(crops)
//!     .batch_size(8)
//!     .seed(7)
//!     .pipeline(Pipeline::new().then(Normalize::z_score()).then(Flip::new([Axis::X]).p(0.5)))
//!     .build(&device)?;
//! for batch in loader.iter() {
//!     let ct: Tensor<5> = batch?.tensor("ct")?;
//!     assert_eq!(ct.dims(), [8, 1, 16, 16, 16]);
//! }
//! # Ok::<(), voxfeed::Error>(())
//! ```

#[cfg(not(any(feature = "cpu", feature = "cuda")))]
compile_error!("voxfeed needs its `cpu` feature, its `cuda` feature, or both");

mod batch;
mod blender;
pub mod distributed;
mod loader;
pub mod nn;
mod predict;
mod tensor_device;

pub use batch::Batch;
pub use blender::Blender;
pub use distributed::ProcessGroup;
pub use loader::{DataLoader, DataLoaderBuilder};
pub use predict::predict;
pub use tensor_device::{burn_device, to_tensor};
pub use voxfeed_io::{
    self as io, DataType, Decode, ErrorKind, PhotoPixels, Surface, Volume, tiled::Completion,
};
pub use voxfeed_loader::{
    Apply, BatchStream, BoxError, Context, Dataset, Epoch, Error, Fingerprint, Predicted,
    Prediction, Reduction, Result, Sample, Shard, State, Statistics, Tail, datasets,
};
pub use voxfeed_ops::{
    Arrays, Conversion, Crop, Device, Error as OpsError, Image, Interpolation, Layers, Role,
    SampleRng, Seed, Sheet, Space, analysis, dlpark, keep_compiled_kernels, pipeline,
    sampler::{Sampler, SamplerStatistics, Values},
};
pub use {cubecl, rand, voxfeed_kernels as kernels};

/// What most programs need: `use voxfeed::prelude::*`.
pub mod prelude {
    pub use rand::RngExt as _;

    pub use crate::{
        Batch, BoxError, Context, Crop, DataLoader, Dataset, Interpolation, Role, Sample,
        SampleRng, Volume,
        datasets::{
            Case, Collection, CollectionStatistics, Fit, Grid, Intensities, Place, RandomCrops,
            WholeImages,
        },
        pipeline::{Axis, Border, OneOf, Pipeline, Transform as _, steps::*},
    };
}

/// Runs the example of docs/layers.md as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/layers.md")]
struct LayersPage;

/// Runs the example of docs/slurm.md as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/slurm.md")]
struct ManyMachinesPage;

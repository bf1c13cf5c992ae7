//! Ready datasets, and ways to combine datasets.
//!
//! ```
//! # mod voxfeed { pub use {voxfeed_io::Volume, voxfeed_loader::*}; }
//! use voxfeed::{Dataset, Volume, datasets::{Case, Grid, RandomCrops}};
//!
//! let scan = Volume::from_vec(&[64; 3], vec![7u8; 64 * 64 * 64])?;
//! let ink = Volume::from_vec(&[64; 3], vec![1u8; 64 * 64 * 64])?;
//! let case = Case::new("ct", scan).label("ink", ink)?;
//!
//! let training = RandomCrops::new([case.clone().region([0; 3], [48, 64, 64])?], [16; 3], 100_000)?;
//! let validation = Grid::new(case.region([48, 0, 0], [16, 64, 64])?, [16; 3], [4; 3])?;
//! assert_eq!((training.len(), validation.len()), (100_000, 25));
//! # Ok::<(), voxfeed_loader::Error>(())
//! ```

// To add a dataset, implement `Dataset` in a file of its name here, and export it below. Give it a
// `fingerprint`, so that a saved state recognises it, and a test in tests/suite/datasets.rs. `case`,
// `class_index` and `weights` are what the datasets are built from.

mod case;
mod class_index;
mod collection;
mod concat;
mod grid;
mod measure;
mod mix;
mod random_crops;
mod subset;
mod weights;
mod whole_images;

pub use case::{Case, Intensities, Orientation, Place};
pub use class_index::{Class, ClassIndex};
pub use collection::{Classes, Collection, CollectionBuilder};
pub use concat::Concat;
pub use grid::Grid;
pub use measure::{ChannelStatistics, CollectionStatistics};
pub use mix::Mix;
pub use random_crops::RandomCrops;
pub use subset::Subset;
pub use whole_images::{Fit, WholeImages};

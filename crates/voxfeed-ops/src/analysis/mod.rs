//! Scans, connected components and isosurfaces of [`Image`]s.
//!
//! Each call allocates its results and waits for them. To queue work without waiting, or to share
//! one scratch between calls, use the primitives of `voxfeed_kernels`.
//!
//! ```
//! use voxfeed_ops::{Device, Image, analysis::{self, Connectivity, Labelling}};
//!
//! let mask = Image::upload(&Device::best()?, &[1, 1, 2, 3], &[1u8, 0, 1, 0, 0, 1])?;
//! let components = analysis::label(&mask, Labelling::new(Connectivity::Faces))?;
//! assert_eq!(components.labels().to_vec::<u32>()?, [1, 0, 2, 0, 0, 2]);
//! assert_eq!(components.regions()?[0][1].size, 2);
//! # Ok::<(), voxfeed_ops::Error>(())
//! ```

mod components;
mod lists;
mod mesh;
mod sparse;
mod stream;

pub use components::{Components, label};
use cubecl::prelude::Client;
pub use lists::{cumulative_sum, expand, indices_of, offsets};
pub use mesh::{Mesh, Vertices, isosurface, triangle_soup};
pub use sparse::SparseMask;
use voxfeed_io::DataType;
pub use voxfeed_kernels::{
    Selection,
    components::{Connectivity, Filter, Labelling, Region},
};

use crate::{Image, Result, form::Form};

/// `[1, 1, rows, columns]`, whose contents are unspecified.
fn table(client: &Client, rows: usize, columns: usize, data_type: DataType) -> Result<Image> {
    Image::allocate(client, Form::new(&[1, 1, rows, columns], data_type)?)
}

//! Analysis of [`Image`]s: any [step](crate::pipeline::steps) on its own, structure tensors at
//! points, connected components, isosurfaces and scans.
//!
//! Each call allocates its results and waits for them. To queue work without waiting, or to share
//! one scratch between calls, use the primitives of `voxfeed_kernels`.
//!
//! ```
//! # use voxfeed_ops as voxfeed;
//! use voxfeed::{Device, Image, analysis::{self, Connectivity, Labelling}};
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
mod tensor;

pub use components::{Components, label};
use cubecl::prelude::Client;
use itertools::Itertools;
pub use lists::{cumulative_sum, expand, indices_of, offsets};
pub use mesh::{Mesh, Vertices, isosurface, triangle_soup};
pub use sparse::SparseMask;
pub use tensor::{sheet_normals, structure_tensor_at};
use voxfeed_io::DataType;
pub use voxfeed_kernels::{
    Selection,
    components::{Connectivity, Filter, Labelling, Region},
};

use crate::{
    Error, Image, Result, Role, Seed,
    image::ImageSpec,
    pipeline::{Pipeline, Step, steps::ToFloat},
};

/// Runs one step on `image`. Several steps share their work in a [`Pipeline`].
///
/// Integers are taken for labels. To treat them as an image, use
/// [`Plan::apply_to`](crate::pipeline::Plan::apply_to).
///
/// # Errors
///
/// If the step has a bad parameter or does not fit the image, or the device fails or has no room.
///
/// # Examples
///
/// ```
/// # use voxfeed_ops as voxfeed;
/// use voxfeed::{Device, Image, analysis, pipeline::steps::DistanceTransform};
///
/// let mask = Image::upload(&Device::best()?, &[1, 1, 1, 4], &[0u8, 1, 1, 1])?;
/// let distances = analysis::apply(DistanceTransform::new().spacing(0.5), &mask)?;
/// assert_eq!(distances.to_vec::<f32>()?, [0.0, 0.5, 1.0, 1.5]);
/// # Ok::<(), voxfeed_ops::Error>(())
/// ```
pub fn apply(step: impl Into<Step>, image: &Image) -> Result<Image> {
    let seeds = Vec::from_iter((0..image.spec().samples() as u64).map(Seed::new));
    let is_grey = image.data_type().is_float() || image.metadata.any(|it| it.nodata.is_some());
    let role = if is_grey { Role::Image } else { Role::Label };
    Pipeline::new().then(step).plan(&seeds)?.apply_guessing(image.clone(), role)
}

/// The value that marks the missing or ignored voxels of `image`, as [`Selection::without`] takes
/// it.
fn nodata(image: &Image) -> Result<Option<i64>> {
    let marks =
        image.metadata.each(image.spec().samples(), |sample| match image.data_type().is_float() {
            true => sample.nodata.map(|nodata| nodata.to_bits().cast_signed()),
            false => sample.ignores_fill.then_some(sample.fill_id),
        });
    if !marks.iter().all_equal() {
        return Err(Error::Invalid(
            "the samples differ in their nodata, so take them one by one".into(),
        ));
    }
    Ok(marks.first().copied().flatten())
}

/// `image` as floats with NaN for its nodata, if it has one.
fn with_nans(image: &Image) -> Result<Image> {
    match image.metadata.any(|sample| sample.nodata.is_some()) {
        true => apply(ToFloat::new(), image),
        false => Ok(image.clone()),
    }
}

/// Allocates `[1, 1, rows, columns]`, whose contents are unspecified.
fn table(client: &Client, rows: usize, columns: usize, data_type: DataType) -> Result<Image> {
    Image::allocate(client, ImageSpec::new(&[1, 1, rows, columns], data_type)?)
}

//! Structure tensors at single points, at a cost that does not depend on the image's size.
//!
//! These functions do not wait for the device, so that a loader's probes overlap with its other
//! work. Only an image with missing voxels costs a pass, which fills those in, and one with a
//! nodata a wait.

use voxfeed_io::DataType;
use voxfeed_kernels::{DeviceArray, missing, tensor};

use crate::{Error, Image, Result, image::ImageSpec};

/// The structure tensor at the voxel nearest to each point, as the step `structure_tensor` computes
/// it. Outside the image it is NaN.
///
/// `image` has one channel. `points` is `[N, 1, P, 3]` of `float32` as ZYX, or has YX. The result
/// is `[N, 1, P, 6]`, or has 3. Call [`Image::wait`] before another thread uses it.
///
/// # Errors
///
/// If the image or the points have another shape, they are on different devices, or a parameter is
/// out of range.
pub fn structure_tensor_at(
    image: &Image,
    points: &Image,
    sigma: f64,
    rho: f64,
    truncate: f64,
) -> Result<Image> {
    at_points(image, points, |image, points| {
        tensor::structure_tensor_at(image, points, sigma, rho, truncate)
    })
}

/// The unit normal of the sheet at each of `points`, which are `[N, 1, P, 3]` of `float32` as ZYX.
///
/// The result is `[N, 1, P, 4]`: ZYX with the longest component positive, and a confidence from 0
/// to 1. All four are 0 where there is no normal, and NaN outside the image. It looks 56 voxels
/// each way.
///
/// # Errors
///
/// If the image is not 3D with one channel, the points have another shape, or the two are on
/// different devices.
pub fn sheet_normals(image: &Image, points: &Image) -> Result<Image> {
    at_points(image, points, tensor::sheet_normals)
}

fn at_points(
    image: &Image,
    points: &Image,
    launch: impl FnOnce(&DeviceArray, &DeviceArray) -> voxfeed_kernels::Result<DeviceArray>,
) -> Result<Image> {
    let (shape, rank) = (points.shape(), image.spatial_rank());
    if shape.last() != Some(&rank) {
        return Err(Error::Invalid(format!(
            "points in {rank}D are [N, 1, P, {rank}], not {shape:?}"
        )));
    }
    if image.array.client().service_id() != points.array.client().service_id() {
        return Err(Error::Invalid("the image and the points are on different devices".into()));
    }
    let image = super::with_nans(image)?;
    let voxels = image.with_nan_holes.clone().unwrap_or(image.array.clone());
    let has_nans = image.has_missing && image.data_type() == DataType::F32;
    let array =
        launch(&if has_nans { missing::stand_in(&voxels)? } else { voxels }, &points.array)?;
    let [samples, .., count, columns] = array.shape();
    Image::from_array(array, ImageSpec::new(&[samples, 1, count, columns], DataType::F32)?)
}

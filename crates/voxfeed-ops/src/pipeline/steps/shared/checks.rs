//! Bounds and checks of settings.

use std::array::from_fn;

use voxfeed_kernels::DeviceArray;

use crate::pipeline::custom::*;

/// The largest magnitude of a value that a step adds, multiplies by or fills with.
pub const MAX_VALUE: f64 = 1e9;

/// Refuses settings whose `part`, which has the `names`, is drawn.
pub fn check_fixed<S: Settings, T: PartialEq>(
    settings: &S,
    names: &str,
    part: impl Fn(&S::Drawn) -> T,
) -> Result<(), String> {
    let is_fixed = part(&settings.least()) == part(&settings.greatest());
    is_fixed.then_some(()).ok_or_else(|| format!("{names} must be the same for every sample"))
}

/// Whether `fill` can be anything but its default of 0.
pub fn is_set(fill: &Parameter) -> bool {
    fill.bounds() != [0.0; 2]
}

/// Refuses a fill value that would never be used.
pub fn check_fill(border: Border, fill: &Parameter) -> Result<(), String> {
    if border != Border::Constant && is_set(fill) {
        return Err("fill is for border = \"constant\"".into());
    }
    Ok(())
}

const MAX_LENGTH: usize = 1 << 24;

fn bad_shape(shape: &[usize]) -> String {
    format!("shape must be 2 or 3 lengths from 1 to 2^24, not {shape:?}")
}

/// Refuses a `shape` that is not 2 or 3 lengths above 0.
pub fn check_shape(shape: &[usize]) -> Result<(), String> {
    let is_valid = (2..=3).contains(&shape.len()) && !shape.contains(&0);
    is_valid.then_some(()).ok_or_else(|| bad_shape(shape))
}

/// Refuses a `shape` that is larger than kernels can index.
pub fn check_shape_limits(shape: &[usize]) -> Result<(), String> {
    if shape.iter().any(|&length| length > MAX_LENGTH) {
        return Err(bad_shape(shape));
    }
    let len = DeviceArray::checked_len(from_fn(|axis| shape.get(axis).copied().unwrap_or(1)));
    len.map(drop).map_err(|_| format!("{shape:?} is past the limit of 2^31 voxels"))
}

/// `shape` as ZYX, if it suits an array of that `rank`.
pub fn lengths_of(shape: &[usize], rank: usize) -> Result<[usize; 3]> {
    if shape.len() != rank {
        return Err(Error::Invalid(format!("a {rank}D array cannot become {shape:?}")));
    }
    let mut lengths = [1; 3];
    lengths[3 - rank..].copy_from_slice(shape);
    Ok(lengths)
}

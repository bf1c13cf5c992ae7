//! Blends that leave out missing voxels, which in an array of floats are those that are not finite.

use cubecl::prelude::*;

/// Whether `value` is finite, and so not missing.
#[cube]
pub(crate) fn is_present<F: Float>(value: F) -> bool {
    value.abs() < F::new(f32::INFINITY)
}

/// The trilinear weight of a cell's corner. The bits of `corner` pick the side along z, y and x.
#[cube]
pub(crate) fn corner_weight(fractions: &Sequence<f32>, #[comptime] corner: usize) -> f32 {
    let mut weight = 1.0f32;
    #[unroll]
    for axis in 0..3usize {
        let far = fractions[axis];
        weight *= if comptime!(corner >> (2 - axis) & 1 == 1) { far } else { 1.0 - far };
    }
    weight
}

/// The trilinear blend of those of a cell's eight `corners` that are present, or NaN if none is.
#[cube]
pub(crate) fn mean_of_present<F: Float>(corners: &Array<F>, fractions: &Sequence<f32>) -> F {
    // Measured from one of the values, the mean of equal values is exactly theirs.
    let mut least = F::new(f32::INFINITY);
    #[unroll]
    for corner in 0..8usize {
        least = select(is_present::<F>(corners[corner]), least.min(corners[corner]), least);
    }
    let mut sum = F::new(0.0f32);
    let mut total = F::new(0.0f32);
    #[unroll]
    for corner in 0..8usize {
        if is_present::<F>(corners[corner]) {
            let weight = F::cast_from(corner_weight(fractions, corner));
            sum += weight * (corners[corner] - least);
            total += weight;
        }
    }
    least + sum / total
}

/// The blend of the present `corners`, or NaN if the nearest is missing. So a hole keeps its shape.
#[cube]
pub(crate) fn blend_present<F: Float>(corners: &Array<F>, fractions: &Sequence<f32>) -> F {
    let mut nearest = 0u32;
    #[unroll]
    for axis in 0..3usize {
        nearest = 2 * nearest + u32::cast_from(fractions[axis] >= 0.5);
    }
    let mut value = mean_of_present::<F>(corners, fractions);
    #[unroll]
    for corner in 0..8usize {
        let is_lost = nearest == comptime!(corner as u32) && !is_present::<F>(corners[corner]);
        value = select(is_lost, F::new(f32::NAN), value);
    }
    value
}

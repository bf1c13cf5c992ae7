//! The voxels around a fixed-point position, and their blend.

use cubecl::prelude::*;

use super::trace::{FRACTION_STEP, ONE, on_voxel};
use crate::math::missing::{blend_present, is_present};

/// The voxels around a position: for each axis two offsets, and the second one's weight.
#[derive(CubeType)]
pub(super) struct BlendCell {
    offsets: Sequence<u32>,
    pub weights: Sequence<f32>,
    nearest: u32,
}

#[cube]
impl BlendCell {
    /// The cell around `position`, clamped into a grid of `lengths`. If it `wraps`, the voxel after
    /// the last is the first. A voxel of weight 0 is never named.
    pub fn new(
        position: &Array<i64>,
        lengths: &Sequence<u32>,
        #[comptime] wraps: bool,
    ) -> BlendCell {
        let mut offsets = Sequence::<u32>::new();
        let mut weights = Sequence::<f32>::new();
        let mut nearest = 0u32;
        #[unroll]
        for axis in 0..3usize {
            let mut stride = 1u32;
            #[unroll]
            for later in comptime!(axis + 1)..3usize {
                stride *= lengths[later];
            }
            let top = on_voxel(lengths[axis] - 1) + comptime!(if wraps { ONE - 1 } else { 0 });
            let place = position[axis].clamp(0, top);
            let (low, fraction) = ((place >> 32) as u32, place as u32);
            let mut high = low + u32::cast_from(fraction != 0);
            if wraps {
                high = select(high == lengths[axis], 0u32, high);
            }
            offsets.push(low * stride);
            offsets.push(high * stride);
            weights.push(fraction as f32 * FRACTION_STEP);
            nearest += select(fraction >> 31 == 0, low, high) * stride;
        }
        BlendCell { offsets, weights, nearest }
    }

    /// The offset of the nearest voxel, and of two equally near ones the later.
    pub fn nearest(&self) -> u32 {
        self.nearest
    }

    /// The offset of a corner. The bits of `number` pick the side along z, y and x.
    pub fn corner(&self, #[comptime] number: usize) -> u32 {
        self.offsets[comptime!(number >> 2)]
            + self.offsets[comptime!(2 + (number >> 1 & 1))]
            + self.offsets[comptime!(4 + (number & 1))]
    }

    pub fn blend(&self, values: &[f32], base: u32) -> f32 {
        let mut rows = Sequence::<f32>::new();
        #[unroll]
        for row in 0..4usize {
            let near = values[(base + self.corner(comptime!(2 * row))) as usize];
            let far = values[(base + self.corner(comptime!(2 * row + 1))) as usize];
            rows.push(lerp(near, far, self.weights[2usize]));
        }
        let near = lerp(rows[0usize], rows[1usize], self.weights[1usize]);
        let far = lerp(rows[2usize], rows[3usize], self.weights[1usize]);
        lerp(near, far, self.weights[0usize])
    }

    /// The trilinear blend of the voxels that are not missing.
    pub fn blend_present(&self, values: &[f32], base: u32) -> f32 {
        let mut value = self.blend(values, base);
        if !is_present::<f32>(value) {
            let mut corners = Array::<f32>::new(8usize);
            #[unroll]
            for corner in 0..8usize {
                corners[corner] = values[(base + self.corner(corner)) as usize];
            }
            value = blend_present::<f32>(&corners, &self.weights);
        }
        value
    }
}

/// The linear blend of two values. At a weight of 0 it is `near`, even if that is infinite.
#[cube]
pub(super) fn lerp(near: f32, far: f32, weight: f32) -> f32 {
    select(weight == 0.0, near, fma(far - near, weight, near))
}

use std::array::from_fn;

use super::{BrickRange, BrickShape, Tent};
use crate::{Error, Result};

/// Positions are fixed-point numbers with this many bits after the point.
pub(super) const FRACTION_BITS: u32 = 32;
const ONE: i64 = 1 << FRACTION_BITS;
/// The limit that keeps the distance between any two positions within 63 bits.
pub(super) const MAX_COORDINATE: f64 = ((1 << 30) - 1) as f64;

/// How a position between voxel centres gets its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// Blends the surrounding voxels: trilinear, or bilinear in 2D.
    #[default]
    Linear,
    /// Takes the nearest voxel, and of two equally near ones the later.
    Nearest,
}

/// The positions `origin + k·axes[0] + j·axes[1] + i·axes[2]` for every `[k, j, i]` in a shape.
///
/// They are computed in fixed point. That is as exact at 70,000 as at 7, does not depend on how a
/// lattice is cut into parts, and lets the host know exactly which voxels the device will read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lattice {
    /// Without blending the kernel rounds down, so this then includes half a voxel.
    pub(super) origin: [i64; 3],
    pub(super) axes: [[i64; 3]; 3],
    pub(super) shape: [usize; 3],
    pub(super) blends: bool,
    /// How much further than linear interpolation a blend reads.
    pub(super) margin: [i64; 3],
}

impl Lattice {
    /// A lattice in ZYX voxel coordinates.
    ///
    /// # Errors
    ///
    /// If a position is not finite, or not within ±2^30.
    pub fn new(
        origin: [f64; 3],
        axes: [[f64; 3]; 3],
        shape: [usize; 3],
        interpolation: Interpolation,
    ) -> Result<Self> {
        let refuse = |reason| {
            let error = Error::Frame { origin, axes: Box::new(axes), reason };
            Err(error.limit_if_finite(origin.iter().chain(axes.as_flattened())))
        };
        if !origin.iter().chain(axes.as_flattened()).all(|value| value.is_finite()) {
            return refuse("they hold NaN or infinity");
        }
        // An axis of one voxel is never stepped along.
        let axes = from_fn(|axis| if shape[axis] > 1 { axes[axis] } else { [0.0; 3] });
        let steps = shape.map(|length| length.saturating_sub(1) as f64);
        let reach = |dim: usize| {
            origin[dim].abs() + (0..3).map(|axis| axes[axis][dim].abs() * steps[axis]).sum::<f64>()
        };
        if (0..3).any(|dim| reach(dim) > MAX_COORDINATE)
            || shape.iter().any(|&length| length as f64 > MAX_COORDINATE)
        {
            return refuse("the box reaches past the limit of 2^30 voxels");
        }

        let fixed = |vector: [f64; 3]| vector.map(|value| (value * ONE as f64).round() as i64);
        let (origin, axes): (_, [[i64; 3]; 3]) = (fixed(origin), axes.map(fixed));
        let is_on_centres = origin.iter().chain(axes.as_flattened()).all(|value| value % ONE == 0);
        let blends = interpolation == Interpolation::Linear && !is_on_centres;
        let rounding = if blends { 0 } else { ONE / 2 };
        let origin = origin.map(|value| value + rounding);
        Ok(Self { origin, axes, shape, blends, margin: [0; 3] })
    }

    /// This lattice with every position blended under `tent`, also one on a voxel's centre.
    #[must_use]
    pub fn under(self, tent: Tent) -> Self {
        let rounding = if self.blends { 0 } else { ONE / 2 };
        let origin = self.origin.map(|value| value - rounding);
        Self { origin, blends: true, margin: Tent::margin(Some(tent)), ..self }
    }

    /// How many voxels further than linear interpolation a blend reads, to each side.
    pub fn margin(&self) -> [i64; 3] {
        self.margin
    }

    /// The number of positions along each axis.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// The step along each axis, in voxels.
    pub fn axes(&self) -> [[f64; 3]; 3] {
        self.axes.map(to_voxels)
    }

    /// The middle of the lattice, and how far from its positions the voxels that are read can lie.
    pub fn centre_and_reach(&self) -> ([f64; 3], [f64; 3]) {
        let [low, high] = self.bounds().map(to_voxels);
        let (rounding, reach) = if self.blends { (0.0, 1.0) } else { (0.5, 0.5) };
        let centre = from_fn(|dim| f64::midpoint(low[dim], high[dim]) - rounding);
        (centre, self.margin.map(|margin| reach + margin as f64))
    }

    /// The part of at most `shape` that starts at `offset`, which is clamped into the lattice.
    #[must_use]
    pub fn part(&self, offset: [usize; 3], shape: [usize; 3]) -> Self {
        let offset: [usize; 3] =
            from_fn(|axis| offset[axis].min(self.shape[axis].saturating_sub(1)));
        let moved =
            |dim: usize| (0..3).map(|axis| self.axes[axis][dim] * offset[axis] as i64).sum::<i64>();
        Self {
            origin: from_fn(|dim| self.origin[dim] + moved(dim)),
            shape: from_fn(|axis| shape[axis].min(self.shape[axis] - offset[axis])),
            ..*self
        }
    }

    /// Whether any position lies between voxel centres, and is blended.
    pub fn blends(&self) -> bool {
        self.blends
    }

    /// The first and the last voxel of the box that holds every voxel that sampling reads.
    pub fn voxels(&self) -> [[i64; 3]; 2] {
        let [low, high] = self.bounds();
        let rounding_up = if self.blends { ONE - 1 } else { 0 };
        [
            from_fn(|dim| (low[dim] >> FRACTION_BITS) - self.margin[dim]),
            from_fn(|dim| ((high[dim] + rounding_up) >> FRACTION_BITS) + self.margin[dim]),
        ]
    }

    /// The smallest box of bricks that holds every voxel that sampling reads.
    pub fn bricks(&self, brick: BrickShape) -> BrickRange {
        BrickRange::around(brick, self.voxels())
    }

    /// The least and the greatest position in each dimension.
    fn bounds(&self) -> [[i64; 3]; 2] {
        let edge = |axis: usize, dim: usize| {
            self.axes[axis][dim] * self.shape[axis].saturating_sub(1) as i64
        };
        [i64::min, i64::max].map(|pick| {
            from_fn(|dim| {
                self.origin[dim] + (0..3).map(|axis| pick(edge(axis, dim), 0)).sum::<i64>()
            })
        })
    }
}

fn to_voxels(fixed: [i64; 3]) -> [f64; 3] {
    fixed.map(|value| value as f64 / ONE as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDENTITY: [[f64; 3]; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

    #[test]
    fn only_a_fractional_position_reaches_into_the_next_brick() {
        let bricks = |origin| {
            Lattice::new(origin, IDENTITY, [32; 3], Interpolation::Linear)
                .unwrap()
                .bricks(BrickShape::new(1, false))
        };
        assert_eq!(bricks([64.0, 0.0, -32.0]), BrickRange { first: [2, 0, -1], count: [1, 1, 1] });
        assert_eq!(
            bricks([64.001, -0.001, 0.0]),
            BrickRange { first: [2, -1, 0], count: [2, 2, 1] }
        );
    }

    #[test]
    fn frames_that_are_not_finite_or_reach_too_far_are_refused() {
        let error = |origin, shape| {
            Lattice::new(origin, IDENTITY, shape, Interpolation::Linear).unwrap_err().to_string()
        };
        assert!(error([f64::NAN, 0.0, 0.0], [1; 3]).contains("NaN"));
        assert!(error([1e300, 0.0, 0.0], [1; 3]).contains("limit"));
        assert!(error([0.0; 3], [usize::MAX, 1, 1]).contains("limit"));
    }
}

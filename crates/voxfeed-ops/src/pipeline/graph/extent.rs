//! How much of its arrays a launch needs, which decides whether it can run by tiles.

use std::sync::Arc;

use super::call_chain::CallChain;
use crate::pipeline::Border;

/// How far a launch reads around each voxel that it makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reach {
    pub(super) radii: [usize; 3],
    pub(super) wraps: bool,
}

impl Reach {
    /// The reach of a launch that reads only the voxel itself, in any channels.
    pub const VOXEL: Self = Self::new([0; 3]);

    /// A reach of so many voxels to both sides along z, y and x. In 2D, z does not count.
    pub const fn new(radii: [usize; 3]) -> Self {
        Self { radii, wraps: false }
    }

    /// Says what the launch finds beyond the array's edge. Only `Wrap` needs more than the halo.
    pub fn border(self, border: Border) -> Self {
        Self { wraps: border == Border::Wrap, ..self }
    }

    /// This reach, widened to hold these ZYX `offsets`.
    pub fn including(mut self, offsets: impl IntoIterator<Item = [i32; 3]>) -> Self {
        for offset in offsets {
            self.radii =
                [0, 1, 2].map(|axis| self.radii[axis].max(offset[axis].unsigned_abs() as usize));
        }
        self
    }
}

#[derive(Clone)]
pub(in crate::pipeline) enum Extent {
    /// The launch has said nothing, so it may need any voxel.
    Whole,
    Local(Reach),
    /// Pointwise calls, which must be told where a tile lies.
    Calls(Arc<CallChain>),
    /// Each missing voxel takes the value of the nearest that is present.
    StandIn,
    /// The first input is made missing wherever the second is.
    Restore,
    Statistic(Statistic),
}

/// What a pass over all tiles can find, in place of a launch on the whole array.
#[derive(Clone)]
pub(in crate::pipeline) enum Statistic {
    /// The summary of what the `calls` make.
    Summary { calls: Arc<CallChain>, skips_zeros: bool },
    /// The quantiles at each sample's `fractions`.
    Quantiles { fractions: Vec<Vec<f64>>, skips_zeros: bool },
    /// Otsu's threshold, from the voxels and their summary.
    Otsu,
    /// The voxels under their own histogram, from them and their summary.
    Equalization,
    /// The voxels of a wide type less their offsets, and those offsets.
    Offsets,
}

impl Statistic {
    /// Whether the launch's first output has a voxel for each of its input's.
    pub(super) fn maps_voxels(&self) -> bool {
        matches!(self, Self::Equalization | Self::Offsets)
    }
}

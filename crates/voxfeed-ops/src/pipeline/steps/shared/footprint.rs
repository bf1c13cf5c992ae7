//! The shapes of structuring elements.

use serde::{Deserialize, Serialize};

use super::directions::offsets_within;
use crate::pipeline::custom::*;

/// The shape of a structuring element: which voxels count as within a radius of its centre.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Footprint {
    /// The voxels within the radius along each axis.
    Box,
    /// The voxels within the radius in a straight line: scikit-image's `disk` and `ball`.
    #[serde(alias = "disk")]
    Ball,
    /// The voxels within the radius along one axis, and level with the centre in the others.
    Cross,
}

impl Constant for Footprint {
    const KIND: &'static str = r#""box", "ball" or "cross""#;
}

impl Footprint {
    /// The footprint's voxels, as ZYX offsets.
    pub(in crate::pipeline) fn offsets(self, radius: i32, rank: usize) -> Vec<[i32; 3]> {
        let holds = |offset: &[i32; 3]| match self {
            Self::Box => true,
            Self::Ball => offset.iter().map(|it| it * it).sum::<i32>() <= radius * radius,
            Self::Cross => offset.iter().filter(|&&it| it != 0).count() <= 1,
        };
        offsets_within(radius, rank).filter(holds).collect()
    }
}

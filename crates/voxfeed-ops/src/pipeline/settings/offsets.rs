use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Constant;
use crate::{Error, Result};

const MAX_OFFSETS: usize = 4096;

/// The ways from a voxel to some of its neighbours, each ZYX or YX: `[[-1, 0, 0], [0, -3, 0]]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Offsets(Vec<Vec<i32>>);

impl Offsets {
    pub(in crate::pipeline) fn check(&self) -> Result<(), String> {
        if self.0.len() > MAX_OFFSETS {
            return Err(format!("it takes at most {MAX_OFFSETS} offsets, not {}", self.0.len()));
        }
        match self.0.iter().find(|it| !(2..=3).contains(&it.len())) {
            Some(offset) => Err(format!("an offset must be ZYX or YX, not {offset:?}")),
            None => Ok(()),
        }
    }

    /// The offsets as ZYX, for an array of `rank` axes. If none is given, there is one along each
    /// axis for each of the `steps`.
    pub(in crate::pipeline) fn or_along_axes(
        &self,
        rank: usize,
        steps: &[i32],
    ) -> Result<Vec<[i32; 3]>> {
        if self.0.is_empty() {
            let along = |(axis, step)| [0, 1, 2].map(|it| if it == axis { step } else { 0 });
            return Ok((3 - rank..3).cartesian_product(steps.iter().copied()).map(along).collect());
        }
        let as_zyx = |offset: &Vec<i32>| match (rank, &offset[..]) {
            (2, &[y, x]) => Ok([0, y, x]),
            (3, &[z, y, x]) => Ok([z, y, x]),
            _ => Err(Error::Invalid(format!("the offset {offset:?} does not suit {rank} axes"))),
        };
        self.0.iter().map(as_zyx).collect()
    }
}

impl Constant for Offsets {
    const KIND: &'static str =
        "a list of ZYX or YX offsets in whole voxels, as in [[-1, 0], [0, -1]]";
}

impl<const D: usize> From<Vec<[i32; D]>> for Offsets {
    fn from(offsets: Vec<[i32; D]>) -> Self {
        Self(offsets.into_iter().map_into().collect())
    }
}

impl<const D: usize, const COUNT: usize> From<[[i32; D]; COUNT]> for Offsets {
    fn from(offsets: [[i32; D]; COUNT]) -> Self {
        Vec::from(offsets).into()
    }
}

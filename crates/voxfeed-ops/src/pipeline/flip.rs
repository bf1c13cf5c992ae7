use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use voxfeed_kernels::warp::flip;

use super::step::Operation;
use crate::{Arrays, Error, Result, SampleRng};

/// A spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the letters are the documentation")]
pub enum Axis {
    Z,
    Y,
    X,
}

/// Reverses axes of every array, labels included.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flip {
    axes: BTreeSet<Axis>,
}

impl Flip {
    /// Reverses all of `axes` together. To flip them independently, use a step for each.
    pub fn new(axes: impl IntoIterator<Item = Axis>) -> Self {
        Self { axes: axes.into_iter().collect() }
    }
}

impl Operation for Flip {
    const NAME: &'static str = "flip";
    type Draw = [bool; 3];

    fn draw(&self, _: &mut SampleRng) -> [bool; 3] {
        [Axis::Z, Axis::Y, Axis::X].map(|axis| self.axes.contains(&axis))
    }

    fn apply(&self, arrays: &mut Arrays, draws: &[[bool; 3]]) -> Result<()> {
        for image in arrays.all_mut() {
            if self.axes.contains(&Axis::Z) && image.spatial_rank() == 2 {
                return Err(Error::Invalid("a 2D image has no z axis".into()));
            }
            image.array = flip(&image.array, draws)?;
        }
        Ok(())
    }
}

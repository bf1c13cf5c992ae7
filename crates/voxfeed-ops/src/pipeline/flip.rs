use voxfeed_kernels::warp::flip;

use super::step::Operation;
use crate::{Arrays, Error, Result, SampleRng};

/// A spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the letters are the documentation")]
pub enum Axis {
    Z,
    Y,
    X,
}

/// Reverses axes of every array, labels included.
#[derive(Clone, Debug)]
pub struct Flip {
    axes: [bool; 3],
}

impl Flip {
    /// Reverses all of `axes` together. To flip them independently, use a step for each.
    pub fn new(axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut marked = [false; 3];
        axes.into_iter().for_each(|axis| marked[axis as usize] = true);
        Self { axes: marked }
    }
}

impl Operation for Flip {
    const NAME: &'static str = "flip";
    type Draw = [bool; 3];

    fn draw(&self, _: &mut SampleRng) -> [bool; 3] {
        self.axes
    }

    fn apply(&self, arrays: &mut Arrays, draws: &[[bool; 3]]) -> Result<()> {
        for image in arrays.all_mut() {
            if self.axes[Axis::Z as usize] && image.spatial_rank() == 2 {
                return Err(Error::Invalid("a 2D image has no z axis".into()));
            }
            image.array = flip(&image.array, draws)?;
        }
        Ok(())
    }
}

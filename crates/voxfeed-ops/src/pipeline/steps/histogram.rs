use voxfeed_kernels::intensity;

use super::{IMAGES, MAX_VALUE, adaptation::TakeRange, check_fixed};
use crate::pipeline::custom::*;

step! {
    /// scikit-image's `equalize_hist`: the share of its channel that a voxel is not below.
    ///
    /// Whole numbers that span at most 65,536 values have a bin each. Other channels have 256 bins.
    pub struct Equalize as "equalize" {
        optional {
            /// Whether the result goes from the channel's least to its greatest value, not up to 1.
            keep_range: bool = false,
        }
    }
}

impl Operation for Equalize {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let x = step.floats(x)?;
            let inputs = [x, step.extremes(x)?];
            let shares = step.kernel("histogram", &inputs, step.form(x), |x| {
                intensity::equalize(&x[0], &x[1])
            })?;
            if !self.keep_range {
                return Ok(shares);
            }
            let own = step.extremes(shares)?;
            let restore = step.pointwise(&TakeRange, draws, |_| [1.0]);
            restore.statistics(own).statistics(inputs[1]).on(shares)
        })
    }
}

step! {
    /// OpenCV's CLAHE: it equalises each tile's clipped histogram, and blends between the tiles.
    ///
    /// Values are rounded to 256 levels from `low` to `high`, and come back in that range. The
    /// defaults suit bytes, so set both after a `normalize`.
    pub struct Clahe as "clahe" {
        optional {
            /// The highest bin, as a multiple of a flat histogram's. 0 clips nothing.
            clip_limit: Parameter [0.0..=256.0] = 40.0,
            /// The number of tiles, the same for every sample.
            tiles: PerAxis<Count> [1.0..=64.0] = 8,
            /// The value of the lowest level.
            low: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
            /// That of the highest.
            high: Parameter [-MAX_VALUE..=MAX_VALUE] = 255.0,
        }
    }
}

impl Operation for Clahe {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "tiles, low and high", |draw| (draw.tiles, draw.low, draw.high))?;
        let draw = self.least();
        (draw.low < draw.high).then_some(()).ok_or_else(|| "low must be below high".into())
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (fixed, limits) = (self.least(), or_zero(draws, |draw| draw.clip_limit));
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, form) = (step.floats(x)?, step.form(x));
            let [z, tiles @ ..] = fixed.tiles.map(|count| count as u8);
            let (tiles, range) = (
                [if form.rank() == 2 { 1 } else { z }, tiles[0], tiles[1]],
                [fixed.low, fixed.high],
            );
            let clahe = intensity::Clahe::new(step.table(), form.lengths(), tiles, range, &limits);
            step.filter("tile histograms", x, move |x| clahe.launch(x))
        })
    }
}

use voxfeed_kernels::intensity;

use crate::pipeline::{
    custom::*,
    graph::Statistic,
    steps::shared::{rescale::TakeRange, roles::IMAGES},
};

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
    fn offset(&self) -> Offset {
        if self.keep_range { Offset::Carried } else { Offset::Cancelled }
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let x = step.floats(x)?;
            let (inputs, spec) = ([x, step.extremes(x)?], step.spec(x));
            let shares = step.minding_missing(|step| {
                step.measuring(Statistic::Equalization)
                    .kernel("histogram", &inputs, spec, |x| intensity::equalize(&x[0], &x[1]))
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

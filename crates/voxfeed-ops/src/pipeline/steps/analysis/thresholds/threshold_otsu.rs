use voxfeed_kernels::{combine::Formula, intensity};

use crate::pipeline::{custom::*, graph::Statistic, steps::shared::roles::GREY};

step! {
    /// The mask `x > t`, where t is scikit-image's `threshold_otsu` of each channel.
    ///
    /// Whole numbers that span at most 65,536 values have a bin each, so their t is exact. Other
    /// channels have 256 bins.
    pub struct ThresholdOtsu as "threshold_otsu" {}
}

impl Operation for ThresholdOtsu {
    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, GREY, Role::Mask, |step, x| {
            let x = step.floats(x)?;
            let (inputs, spec) = ([x, step.extremes(x)?], step.spec(x).statistics(1));
            let thresholds = step.minding_missing(|step| {
                step.measuring(Statistic::Otsu)
                    .kernel("histogram", &inputs, spec, |x| intensity::otsu(&x[0], &x[1]))
            })?;
            step.combine(Formula::Above, &[x]).statistics(thresholds).mask()
        })
    }
}

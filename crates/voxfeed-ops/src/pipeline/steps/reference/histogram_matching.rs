use voxfeed_kernels::intensity;

use crate::pipeline::{
    custom::*,
    steps::shared::{reference::reference_for, rescale::Towards},
};

step! {
    /// scikit-image's `match_histograms`, channel by channel: `x + blend·(matched − x)`.
    ///
    /// Both histograms have the bins of `equalize`, so whole numbers are matched exactly. Other
    /// values share 256 bins between their extremes, so `clip_outliers` belongs before it.
    pub struct HistogramMatching as "histogram_matching" {
        optional {
            /// An auxiliary array with the image's channels, and any lengths.
            reference: String = "reference",
            /// The matched image's share.
            blend: Parameter [0.0..=1.0] = 1.0,
        }
    }
}

impl Operation for HistogramMatching {
    fn offset(&self) -> Offset {
        if self.least().blend == 1.0 { Offset::Cancelled } else { Offset::Counts }
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let reference = reference_for(step, x, &self.reference)?;
            let inputs = [x, step.extremes(x)?, reference, step.extremes(reference)?];
            let matched = step.minding_missing(|step| {
                step.kernel("histogram", &inputs, step.spec(x), |it| {
                    intensity::match_histogram([&it[0], &it[1]], [&it[2], &it[3]])
                })
            })?;
            step.pointwise(&Towards, draws, |draw| [draw.blend]).field(matched).on(x)
        })
    }
}

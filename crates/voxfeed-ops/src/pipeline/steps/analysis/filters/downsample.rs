use voxfeed_kernels::filter::{self, Pooling};

use crate::pipeline::{custom::*, steps::shared::roles::IMAGES};

step! {
    /// Halves each axis, rounding up: scikit-image's `downscale_local_mean` by 2.
    ///
    /// At an odd edge the mean is of the voxels that exist, and missing ones are left out. A label
    /// or a mask gets their most frequent value instead.
    pub struct Downsample as "downsample" {}
}

impl Operation for Downsample {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, reduction) = if step.holds_ids(x) {
                (x, Pooling::Mode)
            } else {
                (step.floats(x)?, Pooling::Mean)
            };
            let spec = step.spec(x);
            let halved = spec.with_lengths(spec.lengths().map(|length| length.div_ceil(2)));
            step.minding_missing(|step| {
                step.kernel("downsample", &[x], halved, move |x| {
                    filter::downsample(&x[0], reduction)
                })
            })
        })
    }
}

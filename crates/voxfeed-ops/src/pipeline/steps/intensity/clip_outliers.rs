use voxfeed_kernels::statistics::STD;

use crate::pipeline::{
    custom::*,
    steps::shared::rescale::{fractions, ratio, second_summary},
};

step! {
    /// Clamps each channel to two of its percentiles, which are NumPy's.
    pub struct ClipOutliers as "clip_outliers" {
        optional {
            /// The percentile below which values are raised.
            lower: Parameter [0.0..=100.0] = 1.0,
            /// The percentile above which values are lowered.
            upper: Parameter [0.0..=100.0] = 99.0,
            /// Whether the result is stretched about its mean, to the standard deviation that x
            /// had.
            rescale: bool = false,
        }
    }
}

impl Operation for ClipOutliers {
    fn check(&self) -> Result<(), String> {
        let is_ordered = self.greatest().lower < self.least().upper;
        is_ordered.then_some(()).ok_or_else(|| "lower must stay below upper".into())
    }

    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (ends, moments) =
            (fractions(draws, |it| [it.lower, it.upper]), Summary::default().with_std());
        step.each_image(|step, x| {
            let ends = step.quantiles(x, &ends, false)?;
            let clipped = step.pointwise(self, draws, |_| [1.0]).statistics(ends).on(x)?;
            if !self.rescale {
                return Ok(clipped);
            }
            let (after, before) = (step.summary(clipped, moments)?, step.summary(x, moments)?);
            step.pointwise(&Rescale, draws, |_| [1.0])
                .statistics(after)
                .statistics(before)
                .on(clipped)
        })
    }
}

#[cube]
impl Pointwise for ClipOutliers {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        limit(x, site.statistic(0usize), site.statistic(1usize))
    }
}

struct Rescale;

#[cube]
impl Pointwise for Rescale {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        site.mean() + ratio(second_summary(site, STD), site.std()) * (x - site.mean())
    }
}

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::pipeline::{custom::*, steps::shared::rescale::share};

step! {
    /// A random rising curve over each channel's range, which keeps both ends.
    ///
    /// The curve is Albumentations': the cubic Bézier curve with the heights 0, `N(0.25, scale²)`,
    /// `N(0.75, scale²)` and 1, each clamped to [0, 1]. A sample's channels share it.
    pub struct RandomToneCurve as "random_tone_curve" {
        required {
            /// The standard deviation of the two inner heights.
            scale: Parameter [0.0..=1.0],
        }
    }
}

impl Operation for RandomToneCurve {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let heights = step.draw_more(draws, |draw, rng| {
            let drawn = |mean| mean + draw.scale * rng.sample::<f64, _>(StandardNormal);
            [0.25, 0.75].map(drawn).map(|height: f64| height.clamp(0.0, 1.0))
        });
        step.each_image(|step, x| {
            let extremes = step.extremes(x)?;
            step.pointwise(self, &heights, |&heights| heights).statistics(extremes).on(x)
        })
    }
}

#[cube]
impl Pointwise for RandomToneCurve {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let t = share(x, site.minimum(), site.maximum());
        let rest = all(1.0f32) - t;
        let inner = all(3.0f32) * rest * (rest * site.number(0usize) + t * site.number(1usize));
        site.minimum() + (site.maximum() - site.minimum()) * t * (inner + t * t)
    }
}

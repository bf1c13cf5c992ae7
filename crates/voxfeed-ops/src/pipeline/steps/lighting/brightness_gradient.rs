use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::MAX_VALUE,
        window::{GaussianWindow, MAX_SCALE, MIN_SCALE, amount, mean_weight, weight},
    },
};

step! {
    /// Adds a Gaussian bump that leaves the mean as it is.
    ///
    /// With the window w of `local_contrast`, and its mean m, that is
    /// `strength·(w − m) / max(m, 1 − m)`.
    pub struct BrightnessGradient as "brightness_gradient" {
        required {
            /// The window's standard deviation, in voxels.
            scale: PerAxis [MIN_SCALE..=MAX_SCALE],
            /// The largest change, in the image's units. Below 0 the bump is dark.
            strength: Parameter [-MAX_VALUE..=MAX_VALUE],
        }
        optional {
            /// The place of the window's peak, as a share of each axis' length.
            center: EachAxis [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for BrightnessGradient {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let lengths = step.spec(x).lengths();
            let mut windows =
                GaussianWindow::each(lengths, draws, |it| (it.scale, it.center, it.strength));
            for (window, strength) in windows.iter_mut().flatten() {
                *strength /= window.mean.max(1.0 - window.mean);
            }
            GaussianWindow::call(step, self, lengths, &windows).on(x)
        })
    }
}

#[cube]
impl Pointwise for BrightnessGradient {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + amount(site) * (weight(site) - mean_weight(site))
    }
}

use crate::pipeline::{
    custom::*,
    steps::shared::{
        rescale::curve,
        window::{GaussianWindow, MAX_SCALE, MIN_SCALE, amount, weight},
    },
};

step! {
    /// A power curve under a Gaussian window.
    ///
    /// With the window w of `local_contrast`, and G from `gamma`, the result is `(1 − w)·x + w·G`.
    pub struct LocalGamma as "local_gamma" {
        required {
            /// The window's standard deviation, in voxels.
            scale: PerAxis [MIN_SCALE..=MAX_SCALE],
            /// The exponent. Below 1 it brightens, and above 1 it darkens.
            gamma: Parameter [0.01..=100.0],
        }
        optional {
            /// The place of the window's peak, as a share of each axis' length.
            center: EachAxis [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for LocalGamma {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let (lengths, extremes) = (step.spec(x).lengths(), step.extremes(x)?);
            let windows =
                GaussianWindow::each(lengths, draws, |it| (it.scale, it.center, it.gamma));
            GaussianWindow::call(step, self, lengths, &windows).statistics(extremes).on(x)
        })
    }
}

#[cube]
impl Pointwise for LocalGamma {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + weight(site) * (curve(x, site.minimum(), site.maximum(), amount(site)) - x)
    }
}

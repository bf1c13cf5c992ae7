use crate::pipeline::{
    custom::*,
    steps::shared::{
        gaussian::{Gaussian, MAX_SIGMA},
        separable::Filters,
        window::{GaussianWindow, MAX_SCALE, MIN_SCALE, amount, deviation, weight},
    },
};

step! {
    /// Blurs under a Gaussian window.
    ///
    /// With the window w of `local_contrast`, and B from `gaussian_blur` with its defaults, the
    /// result is `(1 − strength·w)·x + strength·w·B`.
    pub struct LocalSmoothing as "local_smoothing" {
        required {
            /// The window's standard deviation, in voxels.
            scale: PerAxis [MIN_SCALE..=MAX_SCALE],
            /// The blur's standard deviation, in voxels.
            sigma: PerAxis [0.0..=MAX_SIGMA],
        }
        optional {
            /// The blur's share at the window's peak.
            strength: Parameter [0.0..=1.0] = 1.0,
            /// The place of the window's peak, as a share of each axis' length.
            center: EachAxis [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for LocalSmoothing {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let gaussians =
            Filters::new(self, draws, Border::Reflect, |draw| Gaussian::new(draw.sigma, 4.0));
        step.each_image(|step, x| {
            let blurred = gaussians.on(step, x)?;
            let lengths = step.spec(x).lengths();
            let windows =
                GaussianWindow::each(lengths, draws, |it| (it.scale, it.center, it.strength));
            GaussianWindow::call(step, self, lengths, &windows).field(blurred).on(x)
        })
    }
}

#[cube]
impl Pointwise for LocalSmoothing {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x - weight(site) * amount(site) * deviation(x, site.field(0usize))
    }
}

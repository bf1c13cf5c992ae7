use crate::pipeline::{
    custom::*,
    steps::shared::window::{GaussianWindow, MAX_SCALE, MIN_SCALE, amount, deviation, weight},
};

step! {
    /// Changes the contrast under a Gaussian window.
    ///
    /// The window w is the normal distribution's mass in each voxel, rescaled to [0, 1]. With
    /// `m = Σ(w·x) / (Σw + 1e-8)`, the result is `(1 − w)·x + w·(m + factor·(x − m))`.
    pub struct LocalContrast as "local_contrast" {
        required {
            /// The window's standard deviation, in voxels.
            scale: PerAxis [MIN_SCALE..=MAX_SCALE],
            /// The change of contrast at the window's peak.
            factor: Parameter [0.0..=1000.0],
        }
        optional {
            /// The place of the window's peak, as a share of each axis' length.
            center: EachAxis [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for LocalContrast {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let lengths = step.spec(x).lengths();
            let voxels = lengths.iter().product::<usize>() as f64;
            let windows =
                GaussianWindow::each(lengths, draws, |it| (it.scale, it.center, it.factor - 1.0));
            let shares = each_drawn(&windows, |(it, _)| (it.clone(), voxels / (it.total + 1e-8)));
            let summary = step.weighted_mean(x, |step, x| {
                GaussianWindow::call(step, &WindowWeighted, lengths, &shares).on(x)
            })?;
            GaussianWindow::call(step, self, lengths, &windows).statistics(summary).on(x)
        })
    }
}

/// Weights the voxels so that their plain mean is the mean under the window.
struct WindowWeighted;

#[cube]
impl Pointwise for WindowWeighted {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * weight(site) * amount(site)
    }
}

#[cube]
impl Pointwise for LocalContrast {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + weight(site) * amount(site) * deviation(x, site.mean())
    }
}

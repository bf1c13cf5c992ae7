use crate::pipeline::{
    custom::*,
    steps::shared::{checks::MAX_VALUE, fourier::amplitude, rescale::dark_level},
};

step! {
    /// The noise of a magnitude image in MRI: `hypot(x + n₁, n₂)`, with both from `N(0, std²)`.
    ///
    /// If a channel has negative values, as Hounsfield units do, x is measured from its least
    /// value.
    pub struct RicianNoise as "rician_noise" {
        required {
            /// The noise's standard deviation, in the image's units.
            std: Parameter [0.0..=MAX_VALUE],
        }
    }
}

impl Operation for RicianNoise {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let extremes = step.extremes(x)?;
            step.pointwise(self, draws, |draw| [draw.std]).statistics(extremes).on(x)
        })
    }
}

#[cube]
impl Pointwise for RicianNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let std = site.number(0usize);
        dark_level(site)
            + amplitude(x - dark_level(site) + std * site.normal(0u32), std * site.normal(1u32))
    }
}

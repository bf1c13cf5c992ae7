use crate::pipeline::{custom::*, steps::shared::checks::MAX_VALUE};

step! {
    /// Adds independent noise to every voxel: `x + N(0, std²)`.
    ///
    /// The images of a sample share the strength, but not the noise.
    pub struct GaussianNoise as "gaussian_noise" {
        required {
            /// The noise's standard deviation, in the image's units.
            std: Parameter [0.0..=MAX_VALUE],
        }
    }
}

impl Operation for GaussianNoise {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| step.pointwise(self, draws, |draw| [draw.std]).on(x))
    }
}

#[cube]
impl Pointwise for GaussianNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + site.number(0usize) * site.normal(0u32)
    }
}

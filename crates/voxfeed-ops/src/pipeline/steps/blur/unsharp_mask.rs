use crate::pipeline::{
    custom::*,
    steps::shared::{
        gaussian::{Gaussian, MAX_SIGMA},
        rescale::Towards,
        separable::Filters,
    },
};

step! {
    /// Sharpens by adding detail: `x + strength·(x − B)`, with B from `gaussian_blur` with its
    /// defaults.
    pub struct UnsharpMask as "unsharp_mask" {
        required {
            /// How much of the detail is added.
            strength: Parameter [0.0..=100.0],
        }
        optional {
            /// The blur's standard deviation, in voxels.
            sigma: PerAxis [0.0..=MAX_SIGMA] = 1.0,
        }
    }
}

impl Operation for UnsharpMask {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let gaussians =
            Filters::new(self, draws, Border::Reflect, |draw| Gaussian::new(draw.sigma, 4.0));
        step.each_image(|step, x| {
            let blurred = gaussians.on(step, x)?;
            step.pointwise(&Towards, draws, |draw| [-draw.strength]).field(blurred).on(x)
        })
    }
}

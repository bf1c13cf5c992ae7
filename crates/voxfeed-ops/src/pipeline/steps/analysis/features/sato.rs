use voxfeed_kernels::combine::Formula;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        ridges::{SIGMAS, check_scales, half_gaussian, hessian, sign},
        roles::IMAGES,
        separable::Filters,
    },
};

step! {
    /// scikit-image's `sato`: the curvature across a tube, at the best of several scales.
    pub struct Sato as "sato" {
        optional {
            /// The standard deviations of the Gaussians that are tried, in voxels.
            sigmas: Vec<f64> = SIGMAS,
            /// Whether ridges are darker than their surroundings.
            black_ridges: bool = true,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Sato {
    fn check(&self) -> Result<(), String> {
        check_scales(&self.sigmas)
    }

    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let mut best = None;
            for &sigma in &self.sigmas {
                let halves = Filters::new(self, draws, self.border, |_| half_gaussian(sigma));
                let inputs = [hessian(step, x, &halves)?, Vec::from_iter(best)].concat();
                let numbers = |draw: &Self::Drawn| [sign(draw.black_ridges), sigma];
                best = Some(step.combine(Formula::Sato, &inputs).numbers(draws, numbers).floats()?);
            }
            Ok(best.expect("there is a scale"))
        })
    }
}

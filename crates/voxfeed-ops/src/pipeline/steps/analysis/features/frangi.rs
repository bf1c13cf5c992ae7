use voxfeed_kernels::combine::Formula;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::MAX_VALUE,
        ridges::{SIGMAS, check_scales, half_gaussian, hessian, sign},
        roles::IMAGES,
        separable::Filters,
    },
};

step! {
    /// scikit-image's `frangi`: how much a voxel looks like a tube, at the best of several scales.
    pub struct Frangi as "frangi" {
        optional {
            /// The standard deviations of the Gaussians that are tried, in voxels.
            sigmas: Vec<f64> = SIGMAS,
            /// The sensitivity to sheets. The higher it is, the more they are suppressed.
            alpha: Parameter [1e-3..=1e3] = 0.5,
            /// The sensitivity to blobs. The lower it is, the more they are suppressed.
            beta: Parameter [1e-3..=1e3] = 0.5,
            /// The curvature that counts as structure. 0 stands for half the greatest at the first
            /// scale.
            gamma: Parameter [0.0..=MAX_VALUE] = 0.0,
            /// Whether ridges are darker than their surroundings.
            black_ridges: bool = true,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Frangi {
    fn check(&self) -> Result<(), String> {
        check_scales(&self.sigmas)
    }

    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let halves = |sigma| Filters::new(self, draws, self.border, |_| half_gaussian(sigma));
        let numbers = |it: &Self::Drawn| [sign(it.black_ridges), it.alpha, it.beta, it.gamma];
        step.analyse(draws, IMAGES, None, |step, x| {
            let first = hessian(step, x, &halves(self.sigmas[0]))?;
            let strength = step.combine(Formula::Frobenius, &first).floats()?;
            let (extremes, mut best) = (step.extremes(strength)?, None);
            for &sigma in &self.sigmas {
                let inputs = [hessian(step, x, &halves(sigma))?, Vec::from_iter(best)].concat();
                let measure = step.combine(Formula::Frangi, &inputs).numbers(draws, numbers);
                best = Some(measure.statistics(extremes).floats()?);
            }
            Ok(best.expect("there is a scale"))
        })
    }
}

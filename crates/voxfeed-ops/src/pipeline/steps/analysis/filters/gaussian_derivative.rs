use crate::pipeline::{
    custom::*,
    steps::shared::{
        gaussian::{Gaussian, MAX_SIGMA},
        roles::IMAGES,
        separable::Filters,
    },
};

step! {
    /// A derivative of a Gaussian blur: `scipy.ndimage.gaussian_filter` with an `order`.
    pub struct GaussianDerivative as "gaussian_derivative" {
        required {
            /// The Gaussian's standard deviation, in voxels.
            sigma: PerAxis [0.0..=MAX_SIGMA],
            /// The order of the derivative along each axis.
            order: PerAxis<Count> [0.0..=4.0],
        }
        optional {
            /// Where the filter ends, in standard deviations.
            truncate: Parameter [0.0..=10.0] = 4.0,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for GaussianDerivative {
    fn offset(&self) -> Offset {
        let first_axis = 3 - self.order.listed_axes().unwrap_or(3).min(3);
        let differentiates =
            |draw: Self::Drawn| draw.order[first_axis..].iter().any(|&order| order > 0);
        let offset = match [self.least(), self.greatest()].map(differentiates) {
            [true, _] => Offset::Cancelled,
            [_, false] => Offset::Carried,
            _ => Offset::Counts,
        };
        offset.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let gaussians = Filters::new(self, draws, self.border, |draw| Gaussian {
            order: draw.order.map(|order| order as usize),
            ..Gaussian::new(draw.sigma, draw.truncate)
        });
        step.analyse(draws, IMAGES, None, |step, x| gaussians.on(step, x))
    }
}

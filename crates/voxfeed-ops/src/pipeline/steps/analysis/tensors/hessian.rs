use voxfeed_kernels::{combine::Formula, warp::Direction};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        gaussian::MAX_SIGMA,
        ridges::{half_gaussian, hessian},
        roles::IMAGES,
        separable::Filters,
    },
};

step! {
    /// scikit-image's `hessian_matrix` by Gaussian derivatives, with the channels of
    /// `structure_tensor`.
    pub struct Hessian as "hessian" {
        optional {
            /// The Gaussian's standard deviation, in voxels.
            sigma: Parameter [0.1..=MAX_SIGMA] = 1.0,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Constant,
        }
    }
}

impl Operation for Hessian {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let halves = Filters::new(self, draws, self.border, |draw| half_gaussian(draw.sigma));
        step.analyse(draws, IMAGES, Role::ScalarField, |step, x| {
            let entries = hessian(step, x, &halves)?;
            step.set_direction(Some(Direction::Tensor));
            step.combine(Formula::Stack, &entries).floats()
        })
    }
}

use crate::pipeline::{
    custom::*,
    steps::shared::{
        gaussian::{Gaussian, MAX_SIGMA},
        separable::Filters,
    },
};

step! {
    /// Blurs with a Gaussian: `scipy.ndimage.gaussian_filter`.
    ///
    /// Along each axis the filter's radius is `floor(truncate·sigma + 0.5)`.
    pub struct GaussianBlur as "gaussian_blur" {
        required {
            /// The Gaussian's standard deviation, in voxels.
            sigma: PerAxis [0.0..=MAX_SIGMA],
        }
        optional {
            /// Where the filter ends, in standard deviations.
            truncate: Parameter [0.0..=10.0] = 4.0,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for GaussianBlur {
    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let gaussians =
            Filters::new(self, draws, self.border, |draw| Gaussian::new(draw.sigma, draw.truncate));
        step.each_image(|step, x| gaussians.on(step, x))
    }
}

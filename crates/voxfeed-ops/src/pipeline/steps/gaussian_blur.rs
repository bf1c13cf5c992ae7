use std::array::from_fn;

use voxfeed_kernels::filter::{gaussian_radius, gaussian_taps};

use super::separable::{Filters, Separable};
use crate::pipeline::custom::*;

pub(super) const MAX_SIGMA: f64 = 1000.0;

step! {
    /// `scipy.ndimage.gaussian_filter`.
    ///
    /// Along each axis the filter's radius is `floor(truncate·sigma + 0.5)`.
    pub struct GaussianBlur as "gaussian_blur" {
        required {
            /// The standard deviation, in voxels.
            sigma: PerAxis [0.0..=MAX_SIGMA],
        }
        optional {
            /// Where the filter ends, in standard deviations.
            truncate: Parameter [0.0..=10.0] = 4.0,
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for GaussianBlur {
    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let bells =
            Filters::new(self, draws, self.border, |draw| Bell::new(draw.sigma, draw.truncate));
        step.each_image(|step, x| bells.on(step, x))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Bell {
    pub sigma: [f64; 3],
    pub truncate: f64,
    /// Of the derivative along each axis.
    pub order: [usize; 3],
}

impl Bell {
    pub fn new(sigma: [f64; 3], truncate: f64) -> Self {
        Self { sigma, truncate, order: [0; 3] }
    }

    pub fn derivative(self, axis: usize) -> Self {
        Self { order: from_fn(|other| usize::from(other == axis)), ..self }
    }
}

impl Separable for Bell {
    fn radius(&self, axis: usize) -> usize {
        // A derivative's single tap is not 1, so it must be launched.
        gaussian_radius(self.sigma[axis], self.truncate).max(self.order[axis].min(1))
    }

    fn taps(&self, axis: usize) -> Vec<f64> {
        gaussian_taps(self.sigma[axis], self.truncate, self.order[axis])
    }
}

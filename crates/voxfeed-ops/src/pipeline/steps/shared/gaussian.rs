//! The Gaussian and its derivatives as separable filters.

use std::array::from_fn;

use voxfeed_kernels::filter::{gaussian_radius, gaussian_taps};

use super::separable::Separable;

pub const MAX_SIGMA: f64 = 1000.0;

#[derive(Clone, Copy, PartialEq)]
pub struct Gaussian {
    pub sigma: [f64; 3],
    pub truncate: f64,
    /// The order of the derivative along each axis.
    pub order: [usize; 3],
}

impl Gaussian {
    pub fn new(sigma: [f64; 3], truncate: f64) -> Self {
        Self { sigma, truncate, order: [0; 3] }
    }

    pub fn derivative(self, axis: usize) -> Self {
        Self { order: from_fn(|other| usize::from(other == axis)), ..self }
    }
}

impl Separable for Gaussian {
    fn radius(&self, axis: usize) -> usize {
        // A derivative's single tap is not 1, so it must be launched.
        gaussian_radius(self.sigma[axis], self.truncate).max(self.order[axis].min(1))
    }

    fn taps(&self, axis: usize) -> Vec<f64> {
        gaussian_taps(self.sigma[axis], self.truncate, self.order[axis])
    }
}

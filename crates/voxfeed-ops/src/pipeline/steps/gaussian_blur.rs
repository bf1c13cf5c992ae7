use std::array::from_fn;

use voxfeed_kernels::filter::Pass;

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
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let bell = |draw: &Self::Drawn| Bell { sigma: draw.sigma, truncate: draw.truncate };
        let bells = each_drawn(draws, bell);
        step.each_image(|step, x| blur(step, x, &bells, bell(&self.greatest()), self.border))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Bell {
    pub sigma: [f64; 3],
    pub truncate: f64,
}

impl Bell {
    fn radius(self, axis: usize) -> i32 {
        (self.truncate * self.sigma[axis] + 0.5) as i32
    }

    fn taps(&self, axis: usize) -> Vec<f64> {
        let height = |offset: i32| match offset {
            0 => 1.0,
            _ => libm::exp(-0.5 * (f64::from(offset) / self.sigma[axis]).powi(2)),
        };
        let heights = Vec::from_iter((-self.radius(axis)..=self.radius(axis)).map(height));
        let sum: f64 = heights.iter().sum();
        heights.into_iter().map(|height| height / sum).collect()
    }
}

/// No bell is wider than the `widest`, which the kernels are specialised for.
pub(super) fn blur(
    step: &mut Recorder,
    x: Node,
    bells: &[Option<Bell>],
    widest: Bell,
    border: Border,
) -> Result<Node> {
    let first_axis = 3 - step.form(x).rank();
    let radii = from_fn(|axis| if axis < first_axis { 0 } else { widest.radius(axis) as usize });
    let passes = Pass::all(step.table(), radii, border, bells, Bell::taps);
    passes
        .into_iter()
        .try_fold(x, |x, pass| step.filter("separable filter", x, move |x| pass.launch(x)))
}

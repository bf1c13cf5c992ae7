use voxfeed_kernels::combine::Formula;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        derivatives::{SOBEL, tensor_len},
        gaussian::{Gaussian, MAX_SIGMA},
        roles::IMAGES,
        separable::Filters,
    },
};

step! {
    /// scikit-image's `corner_harris`: `det − k·trace^rank` of the Sobel gradient's blurred
    /// products.
    ///
    /// In 3D it is positive at corners only if `k` is below 1/27.
    pub struct Harris as "harris" {
        optional {
            /// The sensitivity. The higher it is, the sharper a corner must be.
            k: Parameter [0.0..=1.0] = 0.05,
            /// The blur's standard deviation, in voxels.
            sigma: Parameter [0.0..=MAX_SIGMA] = 1.0,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Constant,
        }
    }
}

impl Operation for Harris {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let sobel = Filters::new(self, draws, self.border, |_| SOBEL);
        let window = Filters::new(self, draws, self.border, |it| Gaussian::new([it.sigma; 3], 4.0));
        step.analyse(draws, IMAGES, None, |step, x| {
            let gradient = sobel.each_axis(step, x)?;
            let products = step.combine(Formula::Products, &gradient).floats()?;
            let tensor = window.on(step, products)?;
            let harris = step.combine(Formula::Harris, &[tensor]).group(tensor_len(gradient.len()));
            harris.numbers(draws, |draw| [draw.k]).floats()
        })
    }
}

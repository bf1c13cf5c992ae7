use crate::pipeline::{
    custom::*,
    steps::{
        Along,
        shared::{derivatives::SOBEL, roles::IMAGES, separable::Filters},
    },
};

step! {
    /// The Sobel derivative: `scipy.ndimage.sobel`.
    pub struct Sobel as "sobel" {
        optional {
            /// The derivative's axis.
            axis: Along = Along::X,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Sobel {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let sobel = Filters::new(self, draws, self.border, |_| SOBEL);
        step.analyse(draws, IMAGES, None, |step, x| sobel.derivative(step, x, self.axis, 1.0))
    }
}

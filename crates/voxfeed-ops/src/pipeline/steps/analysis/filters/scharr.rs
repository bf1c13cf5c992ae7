use crate::pipeline::{
    custom::*,
    steps::{
        Along,
        shared::{derivatives::SCHARR, roles::IMAGES, separable::Filters},
    },
};

step! {
    /// The Scharr derivative: scikit-image's `scharr`, which divides the gradient's length by the
    /// root of the rank.
    pub struct Scharr as "scharr" {
        optional {
            /// The derivative's axis.
            axis: Along = Along::All,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Scharr {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let scharr = Filters::new(self, draws, self.border, |_| SCHARR);
        step.analyse(draws, IMAGES, None, |step, x| {
            let scale = (step.spec(x).rank() as f64).sqrt().recip();
            scharr.derivative(step, x, self.axis, scale)
        })
    }
}

use voxfeed_kernels::{combine::Formula, filter::SharpenFilter};

use crate::pipeline::{
    custom::*,
    steps::shared::{derivatives::SECOND_DIFFERENCE, roles::IMAGES, separable::Filters},
};

step! {
    /// The sum of second differences: `scipy.ndimage.laplace`.
    pub struct Laplace as "laplace" {
        optional {
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Laplace {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let differences = Filters::new(self, draws, self.border, |_| SECOND_DIFFERENCE);
        step.analyse(draws, IMAGES, None, |step, x| {
            // A voxel deep, these borders are the same.
            if matches!(self.border, Border::Reflect | Border::Nearest) {
                let (x, stencil) = (step.floats(x)?, SharpenFilter::laplacian(step.table(), draws));
                return step
                    .reaching(Reach::new([1; 3]))
                    .filter("stencil", x, move |x| stencil.launch(x));
            }
            let terms = differences.each_axis(step, x)?;
            step.combine(Formula::Sum, &terms).floats()
        })
    }
}

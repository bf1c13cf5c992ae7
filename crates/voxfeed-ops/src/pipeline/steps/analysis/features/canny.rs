use voxfeed_kernels::features;

use crate::pipeline::{
    custom::*,
    steps::shared::{checks::MAX_VALUE, derivatives::SOBEL, roles::IMAGES, separable::Filters},
};

step! {
    /// OpenCV's `Canny`: a mask of the ridges of the Sobel gradient's length. It does not blur.
    ///
    /// A ridge above `low` is kept if it is connected, however far, to one above `high`. In 3D a
    /// voxel is compared along the nearest of its 26 directions.
    pub struct Canny as "canny" {
        required {
            /// The gradient's length above which an edge goes on.
            low: Parameter [0.0..=MAX_VALUE],
            /// The gradient's length above which an edge starts.
            high: Parameter [0.0..=MAX_VALUE],
        }
        optional {
            /// Whether the gradient's length is Euclidean, or else the sum of its components'
            /// magnitudes.
            euclidean: bool = false,
        }
    }
}

impl Operation for Canny {
    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        // A voxel deep, this border is OpenCV's too.
        let sobel = Filters::new(self, draws, Border::Reflect, |_| SOBEL);
        let thresholds = each_drawn(draws, |draw| [draw.low, draw.high]);
        let thresholds = Vec::from_iter(thresholds.into_iter().map(Option::unwrap_or_default));
        step.analyse(draws, IMAGES, Role::Mask, |step, x| {
            let canny = features::CannyDetector::new(step.table(), &thresholds, self.euclidean);
            let gradient = sobel.each_axis(step, x)?;
            step.mask("edges", &gradient, move |gradient| canny.launch(gradient))
        })
    }
}

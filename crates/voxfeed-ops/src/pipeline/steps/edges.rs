use serde::{Deserialize, Serialize};
use voxfeed_kernels::{combine::Formula, features, filter::SharpenFilter};

use super::{
    IMAGES, MAX_VALUE,
    gaussian_blur::{Bell, MAX_SIGMA},
    separable::{Filters, Separable},
    tensor::tensor_len,
};
use crate::pipeline::custom::*;

/// Which derivative a filter gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the letters are the documentation")]
pub enum Along {
    Z,
    Y,
    X,
    /// The length of the gradient that they form.
    All,
}

impl Constant for Along {
    const KIND: &'static str = r#""z", "y", "x", or "all" for the gradient's length"#;
}

/// Three taps along `axis`, and three others along the rest.
#[derive(Clone, Copy, PartialEq)]
struct Stencil {
    axis: usize,
    along: [f64; 3],
    across: [f64; 3],
}

const SOBEL: Stencil = Stencil { axis: 2, along: [-1.0, 0.0, 1.0], across: [1.0, 2.0, 1.0] };
const SCHARR: Stencil = Stencil { across: [0.1875, 0.625, 0.1875], ..SOBEL };
const SECOND_DIFFERENCE: Stencil =
    Stencil { axis: 2, along: [1.0, -2.0, 1.0], across: [0.0, 1.0, 0.0] };

impl Separable for Stencil {
    fn radius(&self, axis: usize) -> usize {
        usize::from(axis == self.axis || self.across[0] != 0.0)
    }

    fn taps(&self, axis: usize) -> Vec<f64> {
        if axis == self.axis { self.along } else { self.across }.into()
    }
}

impl Filters<Stencil> {
    fn each_axis(&self, step: &mut Recorder, x: Node) -> Result<Vec<Node>> {
        self.along_each(step, x, |&stencil, axis| Stencil { axis, ..stencil })
    }

    /// A gradient's length is multiplied by `scale`.
    fn derivative(&self, step: &mut Recorder, x: Node, along: Along, scale: f64) -> Result<Node> {
        let form = step.form(x);
        if along == Along::All {
            let (gradient, all) = (self.each_axis(step, x)?, vec![Some(()); form.samples()]);
            return step.mix(Formula::Length, &gradient).numbers(&all, |()| [scale]).floats();
        }
        if (along, form.rank()) == (Along::Z, 2) {
            return Err(Error::Invalid("a 2D image has no z axis".into()));
        }
        self.map(|&stencil| Stencil { axis: along as usize, ..stencil }).on(step, x)
    }
}

step! {
    /// `scipy.ndimage.sobel`.
    pub struct Sobel as "sobel" {
        optional {
            /// The derivative's axis.
            axis: Along = Along::X,
            /// What lies beyond the edge. A constant border is 0.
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

step! {
    /// scikit-image's `scharr`, which divides the gradient's length by the root of the rank.
    pub struct Scharr as "scharr" {
        optional {
            /// The derivative's axis.
            axis: Along = Along::All,
            /// What lies beyond the edge. A constant border is 0.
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
            let scale = (step.form(x).rank() as f64).sqrt().recip();
            scharr.derivative(step, x, self.axis, scale)
        })
    }
}

step! {
    /// `scipy.ndimage.laplace`.
    pub struct Laplace as "laplace" {
        optional {
            /// What lies beyond the edge. A constant border is 0.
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
                return step.filter("stencil", x, move |x| stencil.launch(x));
            }
            let terms = differences.each_axis(step, x)?;
            step.mix(Formula::Sum, &terms).floats()
        })
    }
}

step! {
    /// OpenCV's `Canny`: a mask of the ridges of the Sobel gradient's length. It does not blur.
    ///
    /// A ridge above `low` is kept if it is connected, however far, to one above `high`. In 3D a
    /// voxel is compared along the nearest of its 26 directions.
    pub struct Canny as "canny" {
        required {
            /// The length above which an edge goes on.
            low: Parameter [0.0..=MAX_VALUE],
            /// The length above which one starts.
            high: Parameter [0.0..=MAX_VALUE],
        }
        optional {
            /// Whether the length is Euclidean, or else the sum of the parts' magnitudes.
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

step! {
    /// scikit-image's `corner_harris`: `det − k·trace^rank` of the Sobel gradient's blurred products.
    ///
    /// In 3D it is positive at corners only if `k` is below 1/27.
    pub struct Harris as "harris" {
        optional {
            /// The higher, the sharper a corner must be.
            k: Parameter [0.0..=1.0] = 0.05,
            /// The blur's standard deviation, in voxels.
            sigma: Parameter [0.0..=MAX_SIGMA] = 1.0,
            /// What lies beyond the edge. A constant border is 0.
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
        let window = Filters::new(self, draws, self.border, |it| Bell::new([it.sigma; 3], 4.0));
        step.analyse(draws, IMAGES, None, |step, x| {
            let gradient = sobel.each_axis(step, x)?;
            let products = step.mix(Formula::Products, &gradient).floats()?;
            let tensor = window.on(step, products)?;
            let harris = step.mix(Formula::Harris, &[tensor]).group(tensor_len(gradient.len()));
            harris.numbers(draws, |draw| [draw.k]).floats()
        })
    }
}

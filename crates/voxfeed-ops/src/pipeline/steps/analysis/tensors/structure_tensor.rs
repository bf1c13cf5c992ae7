use voxfeed_kernels::{
    Rank,
    combine::Formula,
    filter::{self, TensorTaps},
    warp::Direction,
};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        derivatives::tensor_len,
        gaussian::{Gaussian, MAX_SIGMA},
        roles::IMAGES,
        separable::{Filters, Separable},
    },
};

step! {
    /// The blurred products of the gradient, as channels zz, zy, zx, yy, yx, xx, or yy, yx, xx.
    ///
    /// Both stages are `scipy.ndimage.gaussian_filter` with the `reflect` border. Each channel has
    /// a tensor of its own.
    pub struct StructureTensor as "structure_tensor" {
        required {
            /// The standard deviation of the Gaussian derivative, in voxels.
            sigma: PerAxis [0.01..=MAX_SIGMA],
            /// The standard deviation of the window that averages the products, in voxels.
            rho: PerAxis [0.0..=MAX_SIGMA],
        }
        optional {
            /// Where both filters end, in standard deviations.
            truncate: Parameter [0.0..=10.0] = 4.0,
        }
    }
}

impl Operation for StructureTensor {
    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let inner =
            Filters::new(self, draws, Border::Reflect, |it| Gaussian::new(it.sigma, it.truncate));
        let window =
            Filters::new(self, draws, Border::Reflect, |it| Gaussian::new(it.rho, it.truncate));
        let gaussian = |draw: &Self::Drawn, filter, axis| match filter {
            TensorTaps::Smoothing => Gaussian::new(draw.sigma, draw.truncate),
            TensorTaps::Derivative => Gaussian::new(draw.sigma, draw.truncate).derivative(axis),
            TensorTaps::Window => Gaussian::new(draw.rho, draw.truncate),
        };
        let radii = [TensorTaps::Derivative, TensorTaps::Window].map(|filter| {
            [0, 1, 2].map(|axis| gaussian(&self.greatest(), filter, axis).radius(axis))
        });
        let taps = |draw: &Self::Drawn, filter, axis| gaussian(draw, filter, axis).taps(axis);
        step.analyse(draws, IMAGES, Role::ScalarField, |step, x| {
            let (x, spec) = (step.floats(x)?, step.spec(x));
            step.set_direction(Some(Direction::Tensor));
            if let Some(fused) = filter::StructureTensorFilter::new(
                step.table(),
                Rank::new(spec.rank())?,
                radii,
                draws,
                taps,
            ) {
                let spec = step.spec(x).with_channels(spec.channels() * tensor_len(spec.rank()));
                let reach = Reach::new([0, 1, 2].map(|axis| radii[0][axis] + radii[1][axis]));
                return step
                    .reaching(reach)
                    .kernel("structure tensor", &[x], spec, move |x| fused.launch(&x[0]));
            }
            let gradient = inner.along_each(step, x, |gaussian, axis| gaussian.derivative(axis))?;
            let products = step.combine(Formula::Products, &gradient).floats()?;
            window.on(step, products)
        })
    }
}

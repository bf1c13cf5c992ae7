use voxfeed_kernels::{
    Rank,
    combine::Formula,
    filter::{self, TensorTaps},
    warp::Direction,
};

use super::{
    IMAGES,
    gaussian_blur::{Bell, MAX_SIGMA},
    separable::{Filters, Separable},
};
use crate::pipeline::custom::*;

/// The channels of a symmetric tensor in `rank` axes.
pub(super) fn tensor_len(rank: usize) -> usize {
    rank * (rank + 1) / 2
}

step! {
    /// The blurred products of the gradient, as channels zz, zy, zx, yy, yx, xx, or yy, yx, xx.
    ///
    /// Both stages are `scipy.ndimage.gaussian_filter` with the `reflect` border. Each channel has a
    /// tensor of its own.
    pub struct StructureTensor as "structure_tensor" {
        required {
            /// The standard deviation of the Gaussian derivative, in voxels.
            sigma: PerAxis [0.01..=MAX_SIGMA],
            /// That of the window.
            rho: PerAxis [0.0..=MAX_SIGMA],
        }
        optional {
            /// Where both end, in standard deviations.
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
            Filters::new(self, draws, Border::Reflect, |it| Bell::new(it.sigma, it.truncate));
        let window =
            Filters::new(self, draws, Border::Reflect, |it| Bell::new(it.rho, it.truncate));
        let bell = |draw: &Self::Drawn, filter, axis| match filter {
            TensorTaps::Smoothing => Bell::new(draw.sigma, draw.truncate),
            TensorTaps::Derivative => Bell::new(draw.sigma, draw.truncate).derivative(axis),
            TensorTaps::Window => Bell::new(draw.rho, draw.truncate),
        };
        let radii = [TensorTaps::Derivative, TensorTaps::Window]
            .map(|filter| [0, 1, 2].map(|axis| bell(&self.greatest(), filter, axis).radius(axis)));
        let taps = |draw: &Self::Drawn, filter, axis| bell(draw, filter, axis).taps(axis);
        step.analyse(draws, IMAGES, Role::ScalarField, |step, x| {
            let (x, form) = (step.floats(x)?, step.form(x));
            step.set_direction(Some(Direction::Tensor));
            if let Some(fused) = filter::StructureTensorFilter::new(
                step.table(),
                Rank::new(form.rank())?,
                radii,
                draws,
                taps,
            ) {
                let form = step.form(x).with_channels(form.channels() * tensor_len(form.rank()));
                return step.kernel("structure tensor", &[x], form, move |x| fused.launch(&x[0]));
            }
            let gradient = inner.along_each(step, x, |bell, axis| bell.derivative(axis))?;
            let products = step.mix(Formula::Products, &gradient).floats()?;
            window.on(step, products)
        })
    }
}

macro_rules! tensor_functions {
    ($($(#[doc = $doc:literal])+ $step:ident as $name:literal,)*) => {$(
        step! {
            $(#[doc = $doc])+
            pub struct $step as $name {}
        }

        impl Operation for $step {
            fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
                step.analyse(draws, &[Role::ScalarField], Role::ScalarField, |step, x| {
                    of_tensor(step, x, Formula::$step)
                })
            }
        }
    )*};
}

tensor_functions! {
    /// A channel for each eigenvalue of a structure tensor or a Hessian, the greatest first.
    Eigenvalues as "eigenvalues",
    /// The unit eigenvectors of a tensor as ZYX or YX, in the order of `eigenvalues`.
    ///
    /// The longest component of each is positive. They are orthonormal also where eigenvalues coincide.
    Eigenvectors as "eigenvectors",
    /// `(λ1 − λ2) / (λ1 + λ2)` of a structure tensor's two greatest eigenvalues, or 0 if both are 0.
    Coherence as "coherence",
}

fn of_tensor(step: &mut Recorder, x: Node, formula: Formula) -> Result<Node> {
    let (channels, rank) = (step.form(x).channels(), step.form(x).rank());
    let len = tensor_len(rank);
    if !channels.is_multiple_of(len) {
        return Err(Error::Invalid(format!(
            "a tensor in {rank}D has {len} channels, not {channels}"
        )));
    }
    step.set_direction((formula == Formula::Eigenvectors).then_some(Direction::Normal));
    let x = step.floats(x)?;
    step.mix(formula, &[x]).group(len).floats()
}

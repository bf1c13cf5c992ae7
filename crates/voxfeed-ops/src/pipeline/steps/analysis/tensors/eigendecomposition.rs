//! The eigenvalues and eigenvectors of a field of tensors, and its coherence.

use voxfeed_kernels::{combine::Formula, warp::Direction};

use crate::pipeline::{custom::*, steps::shared::derivatives::tensor_len};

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
    /// The longest component of each is positive. They are orthonormal also where eigenvalues
    /// coincide.
    Eigenvectors as "eigenvectors",
    /// `(λ1 − λ2) / (λ1 + λ2)` of a structure tensor's two greatest eigenvalues, or 0 if both are 0.
    Coherence as "coherence",
}

fn of_tensor(step: &mut Recorder, x: Node, formula: Formula) -> Result<Node> {
    let (channels, rank) = (step.spec(x).channels(), step.spec(x).rank());
    let len = tensor_len(rank);
    if !channels.is_multiple_of(len) {
        return Err(Error::Invalid(format!(
            "a tensor in {rank}D has {len} channels, not {channels}"
        )));
    }
    step.set_direction((formula == Formula::Eigenvectors).then_some(Direction::Normal));
    let x = step.floats(x)?;
    step.combine(formula, &[x]).group(len).floats()
}

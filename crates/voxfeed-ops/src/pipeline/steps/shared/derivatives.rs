//! Derivatives by stencils of three taps.

use serde::{Deserialize, Serialize};
use voxfeed_kernels::combine::Formula;

use super::separable::{Filters, Separable};
use crate::pipeline::custom::*;

/// Which derivative a filter gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the letters are the documentation")]
pub enum Along {
    Z,
    Y,
    X,
    /// The length of the whole gradient.
    All,
}

impl Constant for Along {
    const KIND: &'static str = r#""z", "y", "x", or "all" for the gradient's length"#;
}

/// Three taps along `axis`, and three others along the rest.
#[derive(Clone, Copy, PartialEq)]
pub struct Stencil {
    axis: usize,
    along: [f64; 3],
    across: [f64; 3],
}

pub const SOBEL: Stencil = Stencil { axis: 2, along: [-1.0, 0.0, 1.0], across: [1.0, 2.0, 1.0] };

pub const SCHARR: Stencil = Stencil { across: [0.1875, 0.625, 0.1875], ..SOBEL };

pub const SECOND_DIFFERENCE: Stencil =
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
    pub fn each_axis(&self, step: &mut Recorder, x: Node) -> Result<Vec<Node>> {
        self.along_each(step, x, |&stencil, axis| Stencil { axis, ..stencil })
    }

    /// The derivative of `x` along an axis, or the gradient's length times `scale`.
    pub fn derivative(
        &self,
        step: &mut Recorder,
        x: Node,
        along: Along,
        scale: f64,
    ) -> Result<Node> {
        let spec = step.spec(x);
        if along == Along::All {
            let (gradient, all) = (self.each_axis(step, x)?, vec![Some(()); spec.samples()]);
            return step.combine(Formula::Length, &gradient).numbers(&all, |()| [scale]).floats();
        }
        if (along, spec.rank()) == (Along::Z, 2) {
            return Err(Error::no_z_axis());
        }
        self.map(|&stencil| Stencil { axis: along as usize, ..stencil }).on(step, x)
    }
}

/// The channels of a symmetric tensor in `rank` axes.
pub fn tensor_len(rank: usize) -> usize {
    rank * (rank + 1) / 2
}

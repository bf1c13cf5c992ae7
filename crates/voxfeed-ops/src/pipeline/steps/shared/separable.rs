//! Separable filters, as the steps share them.

use std::array::from_fn;

use voxfeed_kernels::{
    filter::{Algebra, SeparablePass},
    labels::ExtremeFilter,
};

use crate::pipeline::custom::*;

/// A filter with taps along each of z, y and x.
pub trait Separable: Clone + PartialEq + Send + Sync + 'static {
    /// How far the taps reach along `axis`. An axis of radius 0 is left alone.
    fn radius(&self, axis: usize) -> usize;

    fn taps(&self, axis: usize) -> Vec<f64>;
}

/// A filter for each sample.
#[derive(Clone, PartialEq)]
pub struct Filters<F> {
    each: Vec<Option<F>>,
    /// The filter that the kernels are specialised for.
    widest: F,
    border: Border,
    algebra: Algebra,
}

impl<F: Separable> Filters<F> {
    /// Makes each sample's filter. None may be wider than that of the greatest settings.
    pub fn new<S: Settings>(
        settings: &S,
        draws: &Draws<S>,
        border: Border,
        filter: impl Fn(&S::Drawn) -> F,
    ) -> Self {
        let widest = filter(&settings.greatest());
        Self { each: each_drawn(draws, filter), widest, border, algebra: Algebra::Sum }
    }

    pub fn algebra(self, algebra: Algebra) -> Self {
        Self { algebra, ..self }
    }

    pub fn map(&self, change: impl Fn(&F) -> F) -> Self {
        Self { each: each_drawn(&self.each, &change), widest: change(&self.widest), ..*self }
    }

    /// Filters `x`, which may be of any type. Equal filters of one array are computed once.
    pub fn on(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        let (x, first_axis) = (step.floats(x)?, 3 - step.spec(x).rank());
        let [filtered] = step.shared(x, self.clone(), |step, _| {
            let radii =
                from_fn(|axis| if axis < first_axis { 0 } else { self.widest.radius(axis) });
            let passes = SeparablePass::all(
                step.table(),
                radii,
                self.border,
                self.algebra,
                &self.each,
                F::taps,
            );
            Ok([passes.into_iter().try_fold(x, |x, pass| {
                step.reaching(Reach::new(pass.radii()).border(self.border)).filter(
                    "separable filter",
                    x,
                    move |x| pass.launch(x),
                )
            })?])
        })?;
        Ok(filtered)
    }

    /// The result of `along(filter, axis)` for each axis that `x` has.
    pub fn along_each(
        &self,
        step: &mut Recorder,
        x: Node,
        along: impl Fn(&F, usize) -> F,
    ) -> Result<Vec<Node>> {
        let axes = 3 - step.spec(x).rank()..3;
        axes.map(|axis| self.map(|filter| along(filter, axis)).on(step, x)).collect()
    }
}

/// A box of ZYX lengths. As in SciPy, an even one reaches further back than forwards.
#[derive(Clone, Copy, PartialEq)]
pub struct Cuboid(pub [i32; 3]);

impl Filters<Cuboid> {
    /// The least or the greatest value in each box. Integers keep their type.
    pub fn extreme(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        if step.spec(x).data_type().is_float() {
            return self.on(step, x);
        }
        (3 - step.spec(x).rank()..3).try_fold(x, |x, axis| {
            let line = |&Cuboid(lengths): &Cuboid| {
                let offset =
                    |at| from_fn(|other| if other == axis { at - lengths[axis] / 2 } else { 0 });
                (0..lengths[axis]).map(offset).collect()
            };
            let extreme = ExtremeFilter::new(
                step.table(),
                self.border,
                self.algebra == Algebra::Greatest,
                &self.each,
                line,
            );
            let radii = from_fn(|other| if other == axis { self.widest.radius(axis) } else { 0 });
            step.reaching(Reach::new(radii).border(self.border)).filter(
                "extreme ids",
                x,
                move |x| extreme.launch(x),
            )
        })
    }
}

impl Separable for Cuboid {
    fn radius(&self, axis: usize) -> usize {
        self.0[axis] as usize / 2
    }

    fn taps(&self, axis: usize) -> Vec<f64> {
        vec![f64::from(self.0[axis]).recip(); self.0[axis] as usize]
    }
}

/// A filter that is given as its taps.
impl Separable for [Vec<f64>; 3] {
    fn radius(&self, axis: usize) -> usize {
        (self[axis].len() / 2).max(usize::from(self[axis] != [1.0]))
    }

    fn taps(&self, axis: usize) -> Vec<f64> {
        self[axis].clone()
    }
}

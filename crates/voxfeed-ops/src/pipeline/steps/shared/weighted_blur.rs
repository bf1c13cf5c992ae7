//! Blurs that are not separable.

use std::cell::Cell;

use voxfeed_kernels::filter::{Algebra, FootprintFilter};

use super::directions::unit;
use crate::pipeline::custom::*;

/// A kernel keeps a row of the taps in registers.
pub const MAX_RADIUS: f64 = 16.0;

type Taps = Vec<([i32; 3], f64)>;

/// Replaces each image with its weighted mean under `taps(draw, rank)`, which lie within
/// `reach(rank)` along x.
pub fn blur<D: PartialEq>(
    step: &mut Recorder,
    draws: &[Option<D>],
    border: Border,
    reach: impl Fn(usize) -> f64,
    taps: impl Fn(&D, usize) -> Taps,
) -> Result<()> {
    step.each_image(|step, x| {
        let (rank, farthest) = (step.spec(x).rank(), Cell::new(Reach::VOXEL));
        let shares = |draw: &D| {
            let taps = taps(draw, rank).into_iter().filter(|&(_, weight)| weight > 0.0);
            farthest.set(farthest.get().including(taps.clone().map(|(offset, _)| offset)));
            let sum: f64 = taps.clone().map(|(_, weight)| weight).sum();
            taps.map(|(offset, weight)| (offset, weight / sum)).collect()
        };
        let reach = reach(rank).ceil() as usize;
        let filter = FootprintFilter::weighted(step.table(), reach, border, draws, shares);
        step.reaching(farthest.get().border(border))
            .filter("stencil", x, move |x| filter.launch(x, Algebra::Sum))
    })
}

/// The x component of a direction, if all samples have the same one.
pub fn fixed_along_x<S: Settings>(
    settings: &S,
    direction: fn(&S::Drawn) -> [f64; 3],
    rank: usize,
) -> Option<f64> {
    let [least, greatest] = [settings.least(), settings.greatest()].map(|it| direction(&it));
    (least == greatest).then(|| unit(least, rank).to_array()[2].abs())
}

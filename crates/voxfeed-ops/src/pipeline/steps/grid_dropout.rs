//! Periodic holes.

use super::MAX_VALUE;
use crate::pipeline::custom::*;

/// 1 in the first `round(ratio·period)` voxels of each period, and else 0. Only a ratio of 0 has none.
fn is_hole(period: i32, ratio: f64, phase: f64, index: usize) -> f64 {
    // In integers, since rounding a float is a call, and this runs for each index of each sample.
    let [start, length] =
        [phase * f64::from(period), ratio * f64::from(period) + 0.5].map(|it| it as i32);
    f64::from(ratio > 0.0 && (index as i32 - start).rem_euclid(period) < length.max(1))
}

step! {
    /// Blanks a box in each cell of a regular grid.
    pub struct GridDropout as "grid_dropout" {
        required {
            /// A cell's lengths, in voxels.
            unit: PerAxis<Count> [1.0..=1e6],
            /// A box's share of each length, rounded to at least one voxel.
            ratio: Parameter [0.0..=1.0],
        }
        optional {
            /// Where the first box starts, as a share of the cell.
            phase: EachAxis [0.0..=1.0] = 0.0..1.0,
            /// What the boxes are filled with.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for GridDropout {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let form = step.form(x);
            let hole = |it: &Self::Drawn, axis: usize, index| match axis + form.rank() {
                2 => 1.0,
                _ => is_hole(it.unit[axis], it.ratio, it.phase[axis], index),
            };
            step.pointwise(&Holes, draws, |it| [it.fill])
                .profiles(form.lengths(), draws, hole)
                .on(x)
        })
    }
}

step! {
    /// Blanks slabs at regular distances along one axis.
    pub struct StripeMasking as "stripe_masking" {
        required {
            /// The distance from one slab's start to the next, in voxels.
            unit: Count [1.0..=1e6],
            /// A slab's share of that, rounded to at least one voxel.
            ratio: Parameter [0.0..=1.0],
        }
        optional {
            /// Without it, the first.
            axis: Option<Axis> = None,
            /// Where the first slab starts, as a share of the unit.
            phase: Parameter [0.0..=1.0] = 0.0..1.0,
            /// What the slabs are filled with.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for StripeMasking {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let (form, along) = (step.form(x), Axis::or_first(self.axis, step.form(x).rank())?);
            let hole = |it: &Self::Drawn, axis: usize, index| {
                if axis == along { is_hole(it.unit, it.ratio, it.phase, index) } else { 1.0 }
            };
            step.pointwise(&Holes, draws, |it| [it.fill])
                .profiles(form.lengths(), draws, hole)
                .on(x)
        })
    }
}

struct Holes;

#[cube]
impl Pointwise for Holes {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let is_hole = site.profile(0usize) * site.profile(1usize) * site.profile(2usize);
        select_many(is_hole.equal(&all(0.0f32)), x, site.number(0usize))
    }
}

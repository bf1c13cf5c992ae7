//! Periodic holes.

use super::MAX_VALUE;
use crate::pipeline::custom::*;

/// The holes along one axis: the first `round(ratio·period)` voxels of each period.
#[derive(Clone, Copy, PartialEq)]
struct Comb {
    period: u32,
    /// How far index 0 lies into a period.
    lead: u32,
    length: u32,
}

impl Comb {
    const ALL_HOLES: Self = Self { period: 1, lead: 0, length: 1 };

    /// Only a ratio of 0 has no hole.
    fn new(period: i32, ratio: f64, phase: f64) -> Self {
        let [start, length] = [phase, ratio].map(|share| share * f64::from(period));
        let (period, length) = (period as u32, (length.round() as u32).max((ratio > 0.0).into()));
        Self { period, lead: period - start as u32, length }
    }

    /// A profile, which is 1 in a hole and else 0.
    fn profile(combs: &[Self; 3], axis: usize, index: usize) -> f64 {
        let Self { period, lead, length } = combs[axis];
        f64::from(length >= period || (index as u32 + lead) % period < length)
    }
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
            let comb = |it: &Self::Drawn, axis: usize| match axis + form.rank() {
                2 => Comb::ALL_HOLES,
                _ => Comb::new(it.unit[axis], it.ratio, it.phase[axis]),
            };
            let combs = each_drawn(draws, |it| [0, 1, 2].map(|axis| comb(it, axis)));
            step.pointwise(&Holes, draws, |it| [it.fill])
                .profiles(form.lengths(), &combs, Comb::profile)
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
            let combs = each_drawn(draws, |it| {
                let mut combs = [Comb::ALL_HOLES; 3];
                combs[along] = Comb::new(it.unit, it.ratio, it.phase);
                combs
            });
            step.pointwise(&Holes, draws, |it| [it.fill])
                .profiles(form.lengths(), &combs, Comb::profile)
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

//! Periodic stripes, whose crossings are blanked.

use crate::pipeline::custom::*;

/// The blanked stripes along one axis: the first `round(ratio·period)` voxels of each period.
#[derive(Clone, Copy, PartialEq)]
pub struct Stripes {
    period: u32,
    /// How far index 0 lies into a period.
    lead: u32,
    length: u32,
}

impl Stripes {
    pub const EVERYWHERE: Self = Self { period: 1, lead: 0, length: 1 };

    /// Stripes that start at `phase`, as a share of the period. Only a ratio of 0 blanks nothing.
    pub fn new(period: i32, ratio: f64, phase: f64) -> Self {
        let [start, length] = [phase, ratio].map(|share| share * f64::from(period));
        let (period, length) = (period as u32, (length.round() as u32).max((ratio > 0.0).into()));
        Self { period, lead: period - start as u32, length }
    }

    /// A profile, which is 1 in a stripe and else 0.
    pub fn profile(stripes: &[Self; 3], axis: usize, index: usize) -> f64 {
        let Self { period, lead, length } = stripes[axis];
        f64::from(length >= period || (index as u32 + lead) % period < length)
    }
}

/// Puts its number where the stripes of all three axes cross.
pub struct Striped;

#[cube]
impl Pointwise for Striped {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let is_blanked = site.profile(0usize) * site.profile(1usize) * site.profile(2usize);
        select_many(is_blanked.equal(&all(0.0f32)), x, site.number(0usize))
    }
}

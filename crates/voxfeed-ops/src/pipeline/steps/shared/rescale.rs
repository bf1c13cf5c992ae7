//! Functions that move voxels within or between ranges of values.

use voxfeed_kernels::statistics::{MAXIMUM, MEAN, MINIMUM, STD, SUMMARY_LEN};

use crate::pipeline::custom::*;

/// Moves each voxel by its number's share of the way to its field.
pub struct Towards;

/// Moves each voxel by its number's share towards the mean and deviation of the second summary. The
/// first is the array's own.
pub struct TakeMoments;

/// Moves each voxel by its number's share towards the range of the second summary. The first is the
/// array's own.
pub struct TakeRange;

#[cube]
fn towards(x: Voxels, target: Voxels, site: &Site) -> Voxels {
    let share = site.number(0usize);
    select_many(share.equal(&all(1.0f32)), target, x + share * (target - x))
}

/// `value / divisor`, or 0 if `divisor` is 0.
#[cube]
pub fn ratio(value: Voxels, divisor: Voxels) -> Voxels {
    select_many(divisor.equal(&all(0.0f32)), all(0.0f32), value / divisor)
}

/// An entry of the second summary.
#[cube]
pub fn second_summary(site: &Site, #[comptime] index: usize) -> Voxels {
    site.statistic(comptime!(SUMMARY_LEN + index))
}

#[cube]
impl Pointwise for Towards {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        towards(x, site.field(0usize), site)
    }
}

#[cube]
impl Pointwise for TakeMoments {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let gain = ratio(second_summary(site, STD), site.std());
        towards(x, second_summary(site, MEAN) + gain * (x - site.mean()), site)
    }
}

#[cube]
impl Pointwise for TakeRange {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let low = second_summary(site, MINIMUM);
        let gain = ratio(second_summary(site, MAXIMUM) - low, site.maximum() - site.minimum());
        towards(x, low + gain * (x - site.minimum()), site)
    }
}

/// Where `x` lies from `low` to `high`, as a number from 0 to 1.
#[cube]
pub fn share(x: Voxels, low: Voxels, high: Voxels) -> Voxels {
    let share = (x - low) * (all(1.0f32) / (high - low).max(all(f32::MIN_POSITIVE)));
    limit(share, all(0.0f32), all(1.0f32))
}

#[cube]
pub fn curve(x: Voxels, low: Voxels, high: Voxels, gamma: Voxels) -> Voxels {
    low + (high - low) * (gamma * share(x, low, high).ln()).exp()
}

/// Each sample's two percentiles, from 0 to 1.
pub fn fractions<D>(draws: &[Option<D>], percentiles: impl Fn(&D) -> [f64; 2]) -> Vec<[f64; 2]> {
    let of = |draw: &Option<D>| draw.as_ref().map_or([0.0; 2], &percentiles).map(|it| it / 100.0);
    draws.iter().map(of).collect()
}

/// The value that stands for no signal.
#[cube]
pub fn dark_level(site: &Site) -> Voxels {
    site.minimum().min(all(0.0f32))
}

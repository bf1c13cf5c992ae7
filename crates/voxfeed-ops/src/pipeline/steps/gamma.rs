use super::adaptation::TakeMoments;
use crate::pipeline::custom::*;

step! {
    /// A power curve over each channel's range r: `min + r·((x − min) / r)^gamma`.
    pub struct Gamma as "gamma" {
        required {
            /// Below 1 it brightens, and above 1 it darkens.
            gamma: Parameter [0.01..=100.0],
        }
        optional {
            /// Whether the curve acts on `−x`, and its result is negated again.
            invert: bool = false,
            /// Whether the result is then given the mean and the standard deviation that x had.
            retain_stats: bool = false,
        }
    }
}

impl Operation for Gamma {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let moments = Summary::default().with_std();
        step.each_image(|step, x| {
            let before =
                if self.retain_stats { step.summary(x, moments)? } else { step.extremes(x)? };
            let curve = if self.invert {
                step.pointwise(&Inverted, draws, |draw| [draw.gamma])
            } else {
                step.pointwise(self, draws, |draw| [draw.gamma])
            };
            let curved = curve.statistics(before).on(x)?;
            if !self.retain_stats {
                return Ok(curved);
            }
            let after = step.summary(curved, moments)?;
            step.pointwise(&TakeMoments, draws, |_| [1.0])
                .statistics(after)
                .statistics(before)
                .on(curved)
        })
    }
}

/// Where `x` lies from `low` to `high`, as a number from 0 to 1.
#[cube]
pub(super) fn share(x: Voxels, low: Voxels, high: Voxels) -> Voxels {
    let share = (x - low) * (all(1.0f32) / (high - low).max(all(f32::MIN_POSITIVE)));
    limit(share, all(0.0f32), all(1.0f32))
}

#[cube]
pub(super) fn curve(x: Voxels, low: Voxels, high: Voxels, gamma: Voxels) -> Voxels {
    low + (high - low) * (gamma * share(x, low, high).ln()).exp()
}

#[cube]
impl Pointwise for Gamma {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        curve(x, site.minimum(), site.maximum(), site.number(0usize))
    }
}

struct Inverted;

#[cube]
impl Pointwise for Inverted {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        -curve(-x, -site.maximum(), -site.minimum(), site.number(0usize))
    }
}

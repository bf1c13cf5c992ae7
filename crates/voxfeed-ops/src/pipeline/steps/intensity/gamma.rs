use crate::pipeline::{
    custom::*,
    steps::shared::rescale::{TakeMoments, curve},
};

step! {
    /// A power curve over each channel's range r: `min + r·((x − min) / r)^gamma`.
    pub struct Gamma as "gamma" {
        required {
            /// The exponent. Below 1 it brightens, and above 1 it darkens.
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
        step.each_image(|step, x| {
            let before =
                if self.retain_stats { step.moments_if_fired(x)? } else { step.extremes(x)? };
            let curve = if self.invert {
                step.pointwise(&Inverted, draws, |draw| [draw.gamma])
            } else {
                step.pointwise(self, draws, |draw| [draw.gamma])
            };
            let curved = curve.statistics(before).on(x)?;
            if !self.retain_stats {
                return Ok(curved);
            }
            let after = step.moments_if_fired(curved)?;
            step.pointwise(&TakeMoments, draws, |_| [1.0])
                .statistics(after)
                .statistics(before)
                .on(curved)
        })
    }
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

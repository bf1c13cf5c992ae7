use crate::pipeline::custom::*;

/// What stands for a bound that is not given.
const NO_MIN: &[f64] = &[f32::MIN as f64];
const NO_MAX: &[f64] = &[f32::MAX as f64];

step! {
    /// Keeps each voxel between two values, such as the ends of a CT window: `numpy.clip`.
    ///
    /// Either bound may be left out, and each may list a number for each channel. Missing voxels
    /// stay missing.
    pub struct Clamp as "clamp" {
        optional {
            /// The value that lower ones are raised to.
            min: Auto<PerChannel> [-1e30..=1e30] = Auto::<PerChannel>::UNSET,
            /// The value that higher ones are lowered to.
            max: Auto<PerChannel> [-1e30..=1e30] = Auto::<PerChannel>::UNSET,
        }
    }
}

impl Clamp {
    /// Clamps from both sides. Each bound is one number, or an array, a slice or a `Vec` with one
    /// for each channel.
    pub fn between(min: impl Into<PerChannel>, max: impl Into<PerChannel>) -> Self {
        Self::new().min(min).max(max)
    }
}

impl Operation for Clamp {
    fn check(&self) -> Result<(), String> {
        match (self.greatest().min, self.least().max) {
            (None, None) => Err("it needs `min`, `max` or both".into()),
            (Some(min), Some(max)) => {
                let pairs = min.iter().cycle().zip(max.iter().cycle());
                match pairs.take(min.len().max(max.len())).find(|(min, max)| min > max) {
                    Some((min, max)) => Err(format!("min may be {min}, which is above max, {max}")),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let bounds = step.channel_levels(x, draws, |draw| {
                [draw.min.as_deref().unwrap_or(NO_MIN), draw.max.as_deref().unwrap_or(NO_MAX)]
            })?;
            step.pointwise(self, draws, |_| []).statistics(bounds).keeps_order().on(x)
        })
    }
}

#[cube]
impl Pointwise for Clamp {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        limit(x, site.statistic(0usize), site.statistic(1usize))
    }
}

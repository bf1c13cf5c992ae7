use serde::{Deserialize, Serialize};
use voxfeed_kernels::{combine::Formula, intensity, labels::ExactOp};

use super::{
    GREY, MAX_VALUE,
    gaussian_blur::Bell,
    separable::{Cuboid, Filters},
};
use crate::pipeline::custom::*;

step! {
    /// The mask `x > value`.
    pub struct Threshold as "threshold" {
        required {
            /// In the array's units. For an array of `float32`, it is rounded to that type.
            value: Parameter [-1e30..=1e30],
        }
    }
}

impl Operation for Threshold {
    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, GREY, Role::Mask, |step, x| {
            let (is_wide, x) = (step.has_wide_ids(x), step.without_ignored(x)?);
            if is_wide && !step.form(x).data_type().is_float() {
                let ids = step.form(x).data_type().integers();
                let bar = |draw: &Self::Drawn| {
                    let bar = draw.value.floor() as i128;
                    [bar.clamp(*ids.start(), *ids.end()) as i64, (bar < *ids.start()).into()]
                };
                return step.exact(ExactOp::Above, [x; 2], &each_drawn(draws, bar));
            }
            let (Some(offsets), Some(bars)) =
                (step.offsets(), step.less_offsets(draws, |draw| draw.value)?)
            else {
                return step.mix(Formula::Above, &[x]).numbers(draws, |draw| [draw.value]).mask();
            };
            let bars = step.pointwise(&Raised, draws, |_| [1.0]).statistics(offsets).on(bars)?;
            step.mix(Formula::Above, &[x]).statistics(bars).mask()
        })
    }
}

/// Raises a threshold by as much as subtracting the offset may round, so that an equal voxel is not above it.
struct Raised;

#[cube]
impl Pointwise for Raised {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (offset, epsilon) = (site.statistic(0usize).abs(), all(f32::EPSILON));
        x + (offset * epsilon + offset.min(x.abs())) * epsilon
    }
}

step! {
    /// The mask `x > t`, where t is scikit-image's `threshold_otsu` of each channel.
    ///
    /// Whole numbers that span at most 65,536 values have a bin each, so their t is exact. Other
    /// channels have 256 bins.
    pub struct ThresholdOtsu as "threshold_otsu" {}
}

impl Operation for ThresholdOtsu {
    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, GREY, Role::Mask, |step, x| {
            let x = step.floats(x)?;
            let (inputs, form) = ([x, step.extremes(x)?], step.form(x).statistics(1));
            let thresholds = step.minding_missing(|step| {
                step.kernel("histogram", &inputs, form, |x| intensity::otsu(&x[0], &x[1]))
            })?;
            step.mix(Formula::Above, &[x]).statistics(thresholds).mask()
        })
    }
}

/// How the voxels around one are averaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Average {
    /// Under a bell whose standard deviation is `(size − 1) / 6`.
    Gaussian,
    /// Evenly.
    Mean,
}

impl Constant for Average {
    const KIND: &'static str = r#""gaussian" or "mean""#;
}

step! {
    /// The mask `x > average − offset`: scikit-image's `threshold_local`.
    pub struct ThresholdAdaptive as "threshold_adaptive" {
        required {
            /// The length of the window that is averaged, in voxels.
            size: PerAxis<Count> [1.0..=2047.0],
        }
        optional {
            /// How it is averaged.
            method: Average = Average::Gaussian,
            /// How far below the average the threshold lies.
            offset: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for ThresholdAdaptive {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let bell = |it: &Self::Drawn| Bell::new(it.size.map(|size| f64::from(size - 1) / 6.0), 4.0);
        step.analyse(draws, GREY, Role::Mask, |step, x| {
            let x = step.floats(x)?;
            let average = match self.method {
                Average::Gaussian => Filters::new(self, draws, self.border, bell).on(step, x),
                Average::Mean => {
                    Filters::new(self, draws, self.border, |it| Cuboid(it.size)).on(step, x)
                }
            }?;
            step.mix(Formula::Above, &[x, average]).numbers(draws, |draw| [-draw.offset]).mask()
        })
    }
}

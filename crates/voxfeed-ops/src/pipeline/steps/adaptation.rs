//! Steps that give an image the values of a reference.

use serde::{Deserialize, Serialize};
use voxfeed_kernels::{
    intensity,
    statistics::{MAXIMUM, MEAN, MINIMUM, STD, SUMMARY_LEN},
};

use crate::pipeline::custom::*;

/// The array called `name` as `f32`, if it has the channels of `x`.
pub(super) fn reference_for(step: &mut Recorder, x: Node, name: &str) -> Result<Node> {
    let reference = step.get(name)?;
    let (own, theirs) = (step.form(x), step.form(reference));
    if own.channels() != theirs.channels() || theirs.is_open {
        let (own, theirs) = (own.channels(), theirs.channels());
        return Err(Error::Invalid(format!("`{name}` needs {own} channels, not {theirs}")));
    }
    step.floats(reference)
}

step! {
    /// scikit-image's `match_histograms`, channel by channel: `x + blend·(matched − x)`.
    ///
    /// Both histograms have the bins of `equalize`, so whole numbers are matched exactly. Other values
    /// share 256 bins between their extremes, so `clip_outliers` belongs before it.
    pub struct HistogramMatching as "histogram_matching" {
        optional {
            /// An auxiliary array with the image's channels, and any lengths.
            reference: String = "reference",
            /// The matched image's share.
            blend: Parameter [0.0..=1.0] = 1.0,
        }
    }
}

impl Operation for HistogramMatching {
    fn offset(&self) -> Offset {
        if self.least().blend == 1.0 { Offset::Cancelled } else { Offset::Counts }
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let reference = reference_for(step, x, &self.reference)?;
            let inputs = [x, step.extremes(x)?, reference, step.extremes(reference)?];
            let matched = step.minding_missing(|step| {
                step.kernel("histogram", &inputs, step.form(x), |it| {
                    intensity::match_histogram([&it[0], &it[1]], [&it[2], &it[3]])
                })
            })?;
            step.pointwise(&Towards, draws, |draw| [draw.blend]).field(matched).on(x)
        })
    }
}

/// What [`PixelDistributionAdaptation`] takes from its reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Adaptation {
    /// The mean and the standard deviation.
    Standard,
    /// The least and the greatest value.
    #[serde(alias = "minmax")]
    MinMax,
}

impl Constant for Adaptation {
    const KIND: &'static str = r#""standard" or "min_max""#;
}

step! {
    /// Scales and shifts each channel to a reference's statistics: `x + blend·(adapted − x)`.
    ///
    /// A constant channel takes the reference's mean, or its least value.
    pub struct PixelDistributionAdaptation as "pixel_distribution_adaptation" {
        optional {
            /// An auxiliary array with the image's channels, and any lengths.
            reference: String = "reference",
            /// Whether it takes the mean and the standard deviation, or the range.
            method: Adaptation = Adaptation::Standard,
            /// The adapted image's share.
            blend: Parameter [0.0..=1.0] = 1.0,
        }
    }
}

impl Operation for PixelDistributionAdaptation {
    fn offset(&self) -> Offset {
        if self.least().blend == 1.0 { Offset::Cancelled } else { Offset::Counts }
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (moments, blend) = (Summary::default().with_std(), |draw: &Self::Drawn| [draw.blend]);
        step.each_image(|step, x| {
            let reference = reference_for(step, x, &self.reference)?;
            let (own, theirs) = (step.summary(x, moments)?, step.summary(reference, moments)?);
            let call = match self.method {
                Adaptation::Standard => step.pointwise(&TakeMoments, draws, blend),
                Adaptation::MinMax => step.pointwise(&TakeRange, draws, blend),
            };
            call.statistics(own).statistics(theirs).on(x)
        })
    }
}

/// Moves by its number's share of the way to its field.
pub(super) struct Towards;
/// The same to the mean and deviation of its second summary. Its first is the array's own.
pub(super) struct TakeMoments;
/// The same for the extremes.
pub(super) struct TakeRange;

#[cube]
fn towards(x: Voxels, target: Voxels, site: &Site) -> Voxels {
    let share = site.number(0usize);
    select_many(share.equal(&all(1.0f32)), target, x + share * (target - x))
}

/// 0 if `divisor` is.
#[cube]
pub(super) fn ratio(value: Voxels, divisor: Voxels) -> Voxels {
    select_many(divisor.equal(&all(0.0f32)), all(0.0f32), value / divisor)
}

/// An entry of the second summary.
#[cube]
pub(super) fn wanted(site: &Site, #[comptime] index: usize) -> Voxels {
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
        let gain = ratio(wanted(site, STD), site.std());
        towards(x, wanted(site, MEAN) + gain * (x - site.mean()), site)
    }
}

#[cube]
impl Pointwise for TakeRange {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let low = wanted(site, MINIMUM);
        let gain = ratio(wanted(site, MAXIMUM) - low, site.maximum() - site.minimum());
        towards(x, low + gain * (x - site.minimum()), site)
    }
}

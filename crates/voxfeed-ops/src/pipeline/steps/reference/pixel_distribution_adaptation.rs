use serde::{Deserialize, Serialize};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        reference::reference_for,
        rescale::{TakeMoments, TakeRange},
    },
};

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
            /// Whether the reference gives the mean and the standard deviation, or the range.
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

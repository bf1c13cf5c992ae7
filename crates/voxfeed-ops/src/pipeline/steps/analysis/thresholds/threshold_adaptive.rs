use serde::{Deserialize, Serialize};
use voxfeed_kernels::combine::Formula;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::MAX_VALUE,
        gaussian::Gaussian,
        roles::GREY,
        separable::{Cuboid, Filters},
    },
};

/// How [`ThresholdAdaptive`] averages the voxels around each one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Average {
    /// Weighted by a Gaussian whose standard deviation is `(size − 1) / 6`.
    Gaussian,
    /// With equal weights.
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
            /// How the window is averaged.
            method: Average = Average::Gaussian,
            /// How far below the average the threshold lies.
            offset: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for ThresholdAdaptive {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let gaussian =
            |it: &Self::Drawn| Gaussian::new(it.size.map(|size| f64::from(size - 1) / 6.0), 4.0);
        step.analyse(draws, GREY, Role::Mask, |step, x| {
            let x = step.floats(x)?;
            let average = match self.method {
                Average::Gaussian => Filters::new(self, draws, self.border, gaussian).on(step, x),
                Average::Mean => {
                    Filters::new(self, draws, self.border, |it| Cuboid(it.size)).on(step, x)
                }
            }?;
            step.combine(Formula::Above, &[x, average]).numbers(draws, |draw| [-draw.offset]).mask()
        })
    }
}

use voxfeed_kernels::{
    mix::Formula,
    morphology::{Metric, distance_to},
};

use super::{MASKS, check_fixed};
use crate::{DataType, pipeline::custom::*};

impl Constant for Metric {
    const KIND: &'static str = r#""euclidean" or "manhattan""#;
}

step! {
    /// The exact distance to the nearest voxel that is 0: SciPy's `distance_transform_edt` or `_cdt`.
    ///
    /// It is infinite in a channel that has no such voxel.
    pub struct DistanceTransform as "distance_transform" {
        optional {
            /// How it is measured.
            metric: Metric = Metric::Euclidean,
            /// The size of a voxel, the same for every sample.
            spacing: PerAxis [1e-9..=1e9] = 1.0,
            /// Whether it is negated, and the voxels that are 0 get their distance to the others.
            signed: bool = false,
        }
    }
}

impl Operation for DistanceTransform {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "spacing", |draw| draw.spacing)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (metric, spacing) = (self.metric, self.least().spacing);
        step.analyse(draws, MASKS, Role::ScalarField, |step, x| {
            let form = step.form(x).with_data_type(DataType::F32);
            let mut distances = |is_set| {
                step.kernel("distances", &[x], form, move |x| {
                    distance_to(&x[0], is_set, metric, spacing)
                })
            };
            let inside = distances(false)?;
            if !self.signed {
                return Ok(inside);
            }
            let outside = distances(true)?;
            step.mix(Formula::Difference, &[outside, inside]).floats()
        })
    }
}

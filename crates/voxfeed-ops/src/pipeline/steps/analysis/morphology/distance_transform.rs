use voxfeed_io::DataType;
use voxfeed_kernels::{
    combine::Formula,
    morphology::{DistanceTo, Distances, Metric},
};

use crate::pipeline::{custom::*, graph::Objects, steps::shared::checks::check_fixed};

impl Constant for Metric {
    const KIND: &'static str = r#""euclidean" or "manhattan""#;
}

step! {
    /// The exact distance to the nearest voxel that is 0: SciPy's `distance_transform_edt` or
    /// `_cdt`.
    ///
    /// In a label, a voxel of another id counts as 0, and the fill id is missing. No distance is
    /// above the diagonal of the array.
    pub struct DistanceTransform as "distance_transform" {
        optional {
            /// How distances are measured.
            metric: Metric = Metric::Euclidean,
            /// The size of a voxel, the same for every sample. By default, the volume's own, in
            /// units of its shortest side.
            spacing: Auto<PerAxis> [1e-9..=1e9] = Auto::<PerAxis>::UNSET,
            /// Whether distances are negated, and the voxels that are 0 get their distance to the
            /// others.
            signed: bool = false,
        }
    }
}

impl Operation for DistanceTransform {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "spacing", |draw| draw.spacing)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::Continued, Role::ScalarField, |step, x| {
            let spec = step.spec(x).with_data_type(DataType::F32);
            let spacings =
                self.least().spacing.map_or_else(|| step.voxel_sizes(), |it| vec![it; draws.len()]);
            let distances =
                Distances::new(step.table(), self.metric, &spec.shape()[2..], &spacings);
            let background =
                if step.is_at_label() { DistanceTo::OtherId } else { DistanceTo::Zero };
            let mut distances_to = |target| {
                let distances = distances.clone();
                step.kernel("distances", &[x], spec, move |x| distances.launch(&x[0], target))
            };
            let inside = distances_to(background)?;
            if !self.signed {
                return Ok(inside);
            }
            let outside = distances_to(DistanceTo::NonZero)?;
            step.combine(Formula::Difference, &[outside, inside]).floats()
        })
    }
}

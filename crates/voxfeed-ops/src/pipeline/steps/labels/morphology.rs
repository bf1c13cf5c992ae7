use crate::pipeline::{
    custom::*,
    steps::{
        Footprint, Morph,
        shared::{
            id_morphology::{MAX_ID_RADIUS, morph},
            roles::IDS,
        },
    },
};

step! {
    /// Morphology on labels and masks. No id ever takes a voxel from another.
    ///
    /// - `dilate`: a voxel that is 0 takes the greatest other id under the footprint.
    /// - `erode`: a voxel becomes 0 unless all under the footprint have its id.
    /// - `open`: an erosion, then a dilation.
    /// - `close`: a dilation, then an erosion of the voxels that it has added.
    ///
    /// What lies beyond the edge does not count, as in scikit-image.
    pub struct Morphology as "morphology" {
        required {
            /// Which of the four operations is applied.
            operation: Morph,
        }
        optional {
            /// The footprint's radius, in voxels.
            radius: Count [0.0..=MAX_ID_RADIUS] = 1,
            /// The footprint's shape.
            footprint: Footprint = Footprint::Ball,
        }
    }
}

impl Operation for Morphology {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let draws = each_drawn(draws, |draw| (draw.operation, draw.radius));
        step.each(IDS, |step, x, role| {
            let morphed = step.sparing_ignored(x, |step, ids| {
                morph(step, ids, self.footprint, &[self.operation], &draws)
            });
            Ok((morphed?, role))
        })
    }
}

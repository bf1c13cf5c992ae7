use voxfeed_kernels::labels::Relation;

use crate::pipeline::{Offsets, custom::*, steps::shared::neighbours::compare};

step! {
    /// Adds to each label `NAME.boundaries`: the voxels that have a neighbour of another id.
    ///
    /// The result is a `uint8` mask. With the default offsets it is scikit-image's `find_boundaries`,
    /// which marks both sides of a face. A neighbour outside the array makes no boundary, and
    /// neither does the fill id. `NAME.boundaries.valid` is 0 where a voxel has such a neighbour, or
    /// has the fill id itself. The label stays as it is.
    pub struct Boundaries as "boundaries" {
        optional {
            /// The way to each neighbour. By default, one voxel in both directions along each axis.
            offsets: Offsets = Offsets::default(),
        }
    }
}

impl Operation for Boundaries {
    fn check(&self) -> Result<(), String> {
        self.offsets.check()
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.name_results(Self::NAME);
        compare(step, Relation::AnyDiffers, &self.offsets, &[-1, 1])
    }
}

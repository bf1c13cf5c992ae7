use voxfeed_kernels::labels::Relation;

use crate::pipeline::{Offsets, custom::*, steps::shared::neighbours::compare};

step! {
    /// Adds to each label `NAME.affinities`: whether a voxel and its neighbour are of one object.
    ///
    /// The result is a `uint8` mask with a channel for each offset. It is 1 at p if the ids at p and
    /// at `p + offset` are equal and not 0. `NAME.affinities.valid` has the same shape. Both are 0
    /// where the neighbour lies outside the array, or either voxel has the fill id.
    ///
    /// The label stays as it is. No geometry may follow, since the offsets would not move with it.
    pub struct Affinities as "affinities" {
        optional {
            /// The way to each neighbour. By default, one voxel back along each axis.
            offsets: Offsets = Offsets::default(),
        }
    }
}

impl Operation for Affinities {
    fn check(&self) -> Result<(), String> {
        self.offsets.check()
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.name_results(Self::NAME);
        compare(step, Relation::SameObject, &self.offsets, &[-1])
    }
}

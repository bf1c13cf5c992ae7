use itertools::Itertools;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::check_fixed,
        id_groups::{MAX_GROUPS, split},
    },
};

step! {
    /// Turns a label into a `uint8` mask with a channel for each id from 0 on.
    ///
    /// A voxel with any other id, such as one that is to be ignored, is 0 in all channels.
    pub struct OneHot as "one_hot" {
        required {
            /// The number of channels.
            classes: Count [1.0..=MAX_GROUPS as f64],
        }
    }
}

impl Operation for OneHot {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "classes", |draw| draw.classes)
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        split(step, &(0..self.least().classes).map(|id| vec![id.into()]).collect_vec())
    }
}

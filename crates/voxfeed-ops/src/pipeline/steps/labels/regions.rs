use crate::pipeline::{
    custom::*,
    steps::shared::id_groups::{MAX_GROUPS, split},
};

step! {
    /// Turns a label into a `uint8` mask with a channel for each group of ids. Groups may overlap.
    pub struct Regions as "regions" {
        required {
            /// The ids of each channel, as in `[[1, 2, 3], [2, 3], [3]]`.
            groups: Vec<Vec<i64>>,
        }
    }
}

impl Operation for Regions {
    fn check(&self) -> Result<(), String> {
        let is_counted = (1..=MAX_GROUPS).contains(&self.groups.len());
        is_counted.then_some(()).ok_or_else(|| format!("it needs 1 to {MAX_GROUPS} groups"))
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        split(step, &self.groups)
    }
}

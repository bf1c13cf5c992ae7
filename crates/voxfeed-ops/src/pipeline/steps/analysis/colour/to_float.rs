use crate::pipeline::{
    custom::*,
    steps::shared::roles::{IMAGES, MASKS},
};

step! {
    /// Converts each mask, or any array that the step names, to a `float32` image. Without a mask
    /// it takes the images.
    pub struct ToFloat as "to_float" {}
}

impl Operation for ToFloat {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let takes = if step.has_role(Role::Mask) { MASKS } else { IMAGES };
        step.analyse(draws, takes, Role::Image, Recorder::floats)
    }
}

use crate::pipeline::{custom::*, steps::shared::checks::MAX_VALUE};

step! {
    /// Multiplies each voxel by a constant: `x · factor`.
    pub struct BrightnessMultiply as "brightness_multiply" {
        required {
            /// What each voxel is multiplied by.
            factor: Parameter [-MAX_VALUE..=MAX_VALUE],
        }
    }
}

impl Operation for BrightnessMultiply {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            step.rescale(&each_drawn(draws, |draw| draw.factor))?;
            step.pointwise(self, draws, |draw| [draw.factor]).on(x)
        })
    }
}

#[cube]
impl Pointwise for BrightnessMultiply {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * site.number(0usize)
    }
}

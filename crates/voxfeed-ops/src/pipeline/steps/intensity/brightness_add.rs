use crate::pipeline::{custom::*, steps::shared::checks::MAX_VALUE};

step! {
    /// Adds a constant to each voxel: `x + shift`.
    pub struct BrightnessAdd as "brightness_add" {
        required {
            /// What is added, in the image's units.
            shift: Parameter [-MAX_VALUE..=MAX_VALUE],
        }
    }
}

impl Operation for BrightnessAdd {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            step.pointwise(self, draws, |draw| [draw.shift]).keeps_order().on(x)
        })
    }
}

#[cube]
impl Pointwise for BrightnessAdd {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + site.number(0usize)
    }
}

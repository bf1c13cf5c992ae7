use crate::pipeline::custom::*;

step! {
    /// Mirrors each channel about its mean: `2·mean − x`.
    pub struct Invert as "invert" {}
}

impl Operation for Invert {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let summary = step.summary(x, Summary::default())?;
            step.pointwise(self, draws, |_| [2.0]).statistics(summary).on(x)
        })
    }
}

#[cube]
impl Pointwise for Invert {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        site.mean() + (site.mean() - x)
    }
}

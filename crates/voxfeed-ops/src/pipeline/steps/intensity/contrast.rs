use crate::pipeline::custom::*;

step! {
    /// Stretches each channel about its mean: `clamp(mean + factor·(x − mean), min, max)`.
    pub struct Contrast as "contrast" {
        required {
            /// The gain. Above 1 it raises the contrast, and 0 leaves only the mean.
            factor: Parameter [0.0..=1000.0],
        }
    }
}

impl Operation for Contrast {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let summary = step.summary(x, Summary::default())?;
            step.pointwise(self, draws, |draw| [draw.factor])
                .statistics(summary)
                .keeps_order()
                .on(x)
        })
    }
}

#[cube]
impl Pointwise for Contrast {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let stretched = fma(site.number(0usize), x - site.mean(), site.mean());
        limit(stretched, site.minimum(), site.maximum())
    }
}

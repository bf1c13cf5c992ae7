use crate::pipeline::custom::*;

step! {
    /// A power curve over each channel's range r: `min + r·((x − min) / max(r, 1e-7))^gamma`.
    pub struct Gamma as "gamma" {
        required {
            /// Below 1 it brightens, and above 1 it darkens.
            gamma: Parameter [0.01..=100.0],
        }
    }
}

impl Operation for Gamma {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let extremes = step.extremes(x)?;
            step.pointwise(self, draws, |draw| [draw.gamma]).statistics(extremes).on(x)
        })
    }
}

#[cube]
impl Pointwise for Gamma {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let range = site.maximum() - site.minimum();
        let base = (x - site.minimum()) * (all(1.0f32) / range.max(all(1e-7f32)));
        let base = limit(base, all(0.0f32), all(1.0f32));
        site.minimum() + range * (site.number(0usize) * base.ln()).exp()
    }
}

use crate::pipeline::custom::*;

step! {
    /// Speckle: `x·U(low, high)`.
    pub struct MultiplicativeNoise as "multiplicative_noise" {
        required {
            /// The least factor.
            low: Parameter [-1e3..=1e3],
            /// The greatest factor.
            high: Parameter [-1e3..=1e3],
        }
    }
}

impl Operation for MultiplicativeNoise {
    fn check(&self) -> Result<(), String> {
        let is_ordered = self.greatest().low <= self.least().high;
        is_ordered.then_some(()).ok_or_else(|| "low must not be above high".into())
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            step.pointwise(self, draws, |it| [it.low, it.high - it.low]).on(x)
        })
    }
}

#[cube]
impl Pointwise for MultiplicativeNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * (site.number(0usize) + site.number(1usize) * site.uniform(0u32))
    }
}

use crate::pipeline::custom::*;

step! {
    /// Sets random voxels to the greatest or the least value of their channel.
    pub struct SaltAndPepper as "salt_and_pepper" {
        required {
            /// The chance that a voxel is changed.
            amount: Parameter [0.0..=1.0],
        }
        optional {
            /// The share of the changed voxels that get the greatest value.
            salt: Parameter [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for SaltAndPepper {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let extremes = step.extremes(x)?;
            let call = step.pointwise(self, draws, |draw| [draw.amount, draw.amount * draw.salt]);
            call.statistics(extremes).on(x)
        })
    }
}

#[cube]
impl Pointwise for SaltAndPepper {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let uniform = site.uniform(0u32);
        let grain =
            select_many(uniform.less_than(&site.number(1usize)), site.maximum(), site.minimum());
        select_many(uniform.less_than(&site.number(0usize)), grain, x)
    }
}

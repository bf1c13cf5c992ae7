use crate::pipeline::{
    custom::*,
    steps::shared::{blanking::blank_each, checks::MAX_VALUE, roles::MASKS},
};

step! {
    /// Sets each image to a constant wherever a mask is 0 in all its channels.
    pub struct MaskImage as "mask_image" {
        optional {
            /// The array that says what is kept. Without a name, the first mask.
            mask: String = "",
            /// The constant that is written.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for MaskImage {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let fires = Vec::from_iter(draws.iter().map(|draw| Some(draw.is_some())));
        blank_each(step, &[Role::Image], &each_drawn(draws, |draw| draw.fill), |step| {
            let mask = step.guide(&self.mask, MASKS)?;
            let kept = step.foreground(mask)?;
            step.pointwise(self, &fires, |&fires| [fires.into()]).on(kept)
        })
    }
}

#[cube]
impl Pointwise for MaskImage {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(x.equal(&all(0.0f32)), site.number(0usize), all(0.0f32))
    }
}

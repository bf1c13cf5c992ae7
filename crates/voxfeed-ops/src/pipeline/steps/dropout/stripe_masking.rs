use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::MAX_VALUE,
        stripes::{Striped, Stripes},
    },
};

step! {
    /// Blanks slabs at regular distances along one axis.
    pub struct StripeMasking as "stripe_masking" {
        required {
            /// The distance from one slab's start to the next, in voxels.
            unit: Count [1.0..=1e6],
            /// A slab's share of the `unit`, rounded to at least one voxel.
            ratio: Parameter [0.0..=1.0],
        }
        optional {
            /// The axis to work along. By default it is the first spatial one.
            axis: Option<Axis> = None,
            /// Where the first slab starts, as a share of the unit.
            phase: Parameter [0.0..=1.0] = 0.0..1.0,
            /// What the slabs are filled with.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for StripeMasking {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let (spec, along) = (step.spec(x), Axis::or_first(self.axis, step.spec(x).rank())?);
            let stripes = each_drawn(draws, |it| {
                let mut stripes = [Stripes::EVERYWHERE; 3];
                stripes[along] = Stripes::new(it.unit, it.ratio, it.phase);
                stripes
            });
            step.pointwise(&Striped, draws, |it| [it.fill])
                .profiles(spec.lengths(), &stripes, Stripes::profile)
                .on(x)
        })
    }
}

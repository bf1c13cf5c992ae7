use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::MAX_VALUE,
        stripes::{Striped, Stripes},
    },
};

step! {
    /// Blanks a box in each cell of a regular grid.
    pub struct GridDropout as "grid_dropout" {
        required {
            /// A cell's lengths, in voxels.
            unit: PerAxis<Count> [1.0..=1e6],
            /// A box's share of each length, rounded to at least one voxel.
            ratio: Parameter [0.0..=1.0],
        }
        optional {
            /// Where the first box starts, as a share of the cell.
            phase: EachAxis [0.0..=1.0] = 0.0..1.0,
            /// What the boxes are filled with.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for GridDropout {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let spec = step.spec(x);
            let stripes_along = |it: &Self::Drawn, axis: usize| match axis + spec.rank() {
                2 => Stripes::EVERYWHERE,
                _ => Stripes::new(it.unit[axis], it.ratio, it.phase[axis]),
            };
            let stripes = each_drawn(draws, |it| [0, 1, 2].map(|axis| stripes_along(it, axis)));
            step.pointwise(&Striped, draws, |it| [it.fill])
                .profiles(spec.lengths(), &stripes, Stripes::profile)
                .on(x)
        })
    }
}

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::check_fixed,
        random_field::{Octave, lattice},
    },
};

step! {
    /// Multiplies by a smooth gain: `x·exp(B)`.
    ///
    /// B is trilinear between the points of a lattice from corner to corner, which are
    /// `N(0, std²)`.
    pub struct BiasField as "bias_field" {
        required {
            /// The standard deviation of the gain's logarithm, at the lattice's points.
            std: Parameter [0.0..=10.0],
        }
        optional {
            /// The lattice's density, the same for every sample: an axis of n voxels has
            /// `max(2, ceil(scale·n))` points.
            scale: Parameter [0.0..=1.0] = 0.025,
        }
    }
}

impl Operation for BiasField {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "scale", |draw| draw.scale)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let scale = self.least().scale;
        step.each_image(|step, x| {
            let zeros =
                lattice(step, x, |length| (scale * length as f64).ceil().max(2.0) as usize)?;
            let points = step.pointwise(&Octave, draws, |draw| [draw.std]).on(zeros)?;
            let field = step.stretch(points, step.spec(x).lengths())?;
            step.pointwise(self, draws, |_| [1.0]).field(field).on(x)
        })
    }
}

#[cube]
impl Pointwise for BiasField {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * site.field(0usize).exp()
    }
}

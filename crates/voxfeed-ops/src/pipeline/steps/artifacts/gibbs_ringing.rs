use crate::pipeline::{
    custom::*,
    steps::shared::{
        fourier::{cycles, image, per_voxel, spectrum},
        roles::IMAGES,
    },
};

step! {
    /// The ringing of a truncated spectrum: it removes all frequencies beyond a ball.
    ///
    /// A frequency stays if its length is at most `cutoff` half cycles per voxel.
    pub struct GibbsRinging as "gibbs_ringing" {
        required {
            /// The ball's radius. At 1 it touches the highest frequency along each axis, and at √3
            /// it holds all.
            cutoff: Parameter [0.0..=2.0],
        }
    }
}

impl Operation for GibbsRinging {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, lengths) = (step.floats(x)?, step.spec(x).lengths());
            let squared = |_: &Self::Drawn, axis: usize, index| {
                (2.0 * cycles(lengths[axis], index) as f64 / lengths[axis] as f64).powi(2)
            };
            // The margin keeps a frequency on the ball's surface, however its squares are rounded.
            let numbers =
                |draw: &Self::Drawn| [draw.cutoff.powi(2) * (1.0 + 1e-6), per_voxel(lengths)];
            let [real, imaginary] = spectrum(step, x)?.map(|part| {
                step.pointwise(self, draws, numbers).profiles(lengths, draws, squared).on(part)
            });
            image(step, [real?, imaginary?], x)
        })
    }
}

#[cube]
impl Pointwise for GibbsRinging {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let squared = site.profile(0usize) + site.profile(1usize) + site.profile(2usize);
        select_many(
            squared.greater_than(&site.number(0usize)),
            all(0.0f32),
            x * site.number(1usize),
        )
    }
}

use crate::pipeline::{
    custom::*,
    steps::shared::profiles::{along, long_axes, profile_sum},
};

step! {
    /// Darkens towards the corners: `x·(1 − strength·min(1, (d / radius)²))`.
    ///
    /// The distance d from the middle is measured in shares of each axis, and is 1 at the corners.
    pub struct Vignetting as "vignetting" {
        required {
            /// The share of the light that is lost from `radius` on.
            strength: Parameter [0.0..=1.0],
        }
        optional {
            /// The distance from the middle from which on the image is darkest.
            radius: Parameter [0.01..=100.0] = 1.0,
        }
    }
}

impl Operation for Vignetting {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let lengths = step.spec(x).lengths();
            let term = |draw: &Self::Drawn, axis: usize, index| {
                let offset = 2.0 * along(lengths[axis], index, 0.5) - 1.0;
                (offset / draw.radius).powi(2) / long_axes(lengths)
            };
            step.pointwise(self, draws, |it| [it.strength]).profiles(lengths, draws, term).on(x)
        })
    }
}

#[cube]
impl Pointwise for Vignetting {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x - x * site.number(0usize) * profile_sum(site).min(all(1.0f32))
    }
}

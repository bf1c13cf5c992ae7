use serde::{Deserialize, Serialize};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        directions::unit,
        profiles::{along, long_axes, profile_sum},
    },
};

/// The shape of [`Illumination`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Illumination` has their formulas")]
pub enum Light {
    #[serde(alias = "linear")]
    Ramp,
    Corner,
    Gaussian,
}

impl Constant for Light {
    const KIND: &'static str = r#""ramp", "corner" or "gaussian""#;
}

step! {
    /// Uneven light: `x·(1 + strength·L)`.
    ///
    /// Places go from 0 to 1 along each axis.
    ///
    /// - `ramp`: L rises linearly along `direction`, from −1 at one corner to 1 at the opposite
    ///   one.
    /// - `corner`: L falls with the distance, from 1 at the corner that `direction` points to, to 0
    ///   at the opposite one.
    /// - `gaussian`: `L = exp(−d² / 2·sigma²)`, at the distance d from `center`.
    pub struct Illumination as "illumination" {
        required {
            /// The largest change of the gain. Below 0 the light is a shade.
            strength: Parameter [-1.0..=1.0],
        }
        optional {
            /// The light's shape.
            mode: Light = Light::Ramp,
            /// The direction, as a vector of any length. By default all directions are about
            /// equally likely.
            direction: EachAxis [-1e6..=1e6] = Parameter::normal(0.0, 1.0),
            /// For `gaussian`: the place of the peak.
            center: EachAxis [0.0..=1.0] = 0.0..1.0,
            /// For `gaussian`: the standard deviation.
            sigma: Parameter [0.01..=100.0] = 0.3,
        }
    }
}

impl Operation for Illumination {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let (lengths, rank) = (step.spec(x).lengths(), step.spec(x).rank());
            let lights = each_drawn(draws, |it| {
                // At this length it is the ramp's slope.
                let direction = unit(it.direction, rank);
                (it.clone(), direction * 2.0 / direction.abs().element_sum())
            });
            let term = |(draw, direction): &(Self::Drawn, glam::DVec3), axis: usize, index| {
                let from = |place: f64| along(lengths[axis], index, place) - place;
                match self.mode {
                    Light::Ramp => from(0.5) * direction[axis],
                    Light::Corner => {
                        from(f64::from(direction[axis] > 0.0)).powi(2) / long_axes(lengths)
                    }
                    Light::Gaussian => -0.5 * (from(draw.center[axis]) / draw.sigma).powi(2),
                }
            };
            let strength = |draw: &Self::Drawn| [draw.strength];
            let call = match self.mode {
                Light::Ramp => step.pointwise(&Ramp, draws, strength),
                Light::Corner => step.pointwise(&Corner, draws, strength),
                Light::Gaussian => step.pointwise(&Spot, draws, strength),
            };
            call.profiles(lengths, &lights, term).on(x)
        })
    }
}

struct Ramp;

struct Corner;

struct Spot;

#[cube]
impl Pointwise for Ramp {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + x * site.number(0usize) * profile_sum(site)
    }
}

#[cube]
impl Pointwise for Corner {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + x * site.number(0usize) * (all(1.0f32) - profile_sum(site).sqrt())
    }
}

#[cube]
impl Pointwise for Spot {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        // The floor keeps results normal, which a CPU is far faster on.
        x + x * site.number(0usize) * profile_sum(site).max(all(-40.0f32)).exp()
    }
}

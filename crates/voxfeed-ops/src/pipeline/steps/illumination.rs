//! Gains that depend on the place.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::unit;
use crate::pipeline::custom::*;

/// From 0 at the first voxel to 1 at the last. A single voxel is at `alone`.
fn along(length: usize, index: usize, alone: f64) -> f64 {
    if length > 1 { index as f64 / (length - 1) as f64 } else { alone }
}

/// The axes that are longer than a voxel, and at least 1.
fn long_axes(lengths: [usize; 3]) -> f64 {
    lengths.iter().filter(|&&length| length > 1).count().max(1) as f64
}

#[cube]
fn profile_sum(site: &Site) -> Voxels {
    site.profile(0usize) + site.profile(1usize) + site.profile(2usize)
}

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
    /// - `ramp`: L rises linearly along `direction`, from −1 at one corner to 1 at the opposite one.
    /// - `corner`: L falls with the distance, from 1 at the corner that `direction` points to, to 0 at
    ///   the opposite one.
    /// - `gaussian`: `L = exp(−d² / 2·sigma²)`, at the distance d from `center`.
    pub struct Illumination as "illumination" {
        required {
            /// The largest change of the gain. Below 0 the light is a shade.
            strength: Parameter [-1.0..=1.0],
        }
        optional {
            /// The light's shape.
            mode: Light = Light::Ramp,
            /// At any length. By default all directions are about equally likely.
            direction: EachAxis [-1e6..=1e6] = Parameter::normal(0.0, 1.0),
            /// The Gaussian's peak.
            center: EachAxis [0.0..=1.0] = 0.0..1.0,
            /// Its standard deviation.
            sigma: Parameter [0.01..=100.0] = 0.3,
        }
    }
}

impl Operation for Illumination {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let (lengths, rank) = (step.form(x).lengths(), step.form(x).rank());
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
            /// Where it is darkest.
            radius: Parameter [0.01..=100.0] = 1.0,
        }
    }
}

impl Operation for Vignetting {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let lengths = step.form(x).lengths();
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

step! {
    /// Dark bands of slices, as from a flickering source.
    ///
    /// Each band is centred on a uniformly drawn slice c, and multiplies slice i by
    /// `1 − strength·2^(−(2·(i − c) / width)²)`.
    pub struct SliceIllumination as "slice_illumination" {
        required {
            /// How many bands a sample gets.
            defects: Count [0.0..=256.0],
            /// A band's full width at half its depth, in slices.
            width: Parameter [0.1..=1e4],
        }
        optional {
            /// The share of the light that is lost in a band's middle.
            strength: Parameter [0.0..=1.0] = 0.5,
            /// Without it, the first.
            axis: Option<Axis> = None,
        }
    }
}

impl Operation for SliceIllumination {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let bands = step.draw_more(draws, |draw, rng| {
            (draw.clone(), Vec::<f64>::from_iter(rng.random_iter().take(draw.defects as usize)))
        });
        step.each_image(|step, x| {
            let (lengths, banded) =
                (step.form(x).lengths(), Axis::or_first(self.axis, step.form(x).rank())?);
            let gains = each_drawn(&bands, |(draw, places)| {
                band_gains(lengths[banded], places, draw.width, draw.strength)
            });
            let gain = |gains: &Vec<f64>, axis, index: usize| {
                if axis == banded { gains[index] } else { 0.0 }
            };
            step.pointwise(self, draws, |_| [1.0]).profiles(lengths, &gains, gain).on(x)
        })
    }
}

/// The gain of each of `len` slices, under bands at the `places` from 0 to 1.
fn band_gains(len: usize, places: &[f64], width: f64, strength: f64) -> Vec<f64> {
    // Beyond three widths, the loss is below what `f32` can show.
    let reach = len.min((3.0 * width) as usize);
    let gain_at = |offset| 1.0 - strength * libm::exp2(-(2.0 * offset as f64 / width).powi(2));
    let (band, mut gains) = (Vec::from_iter((0..=reach).map(gain_at)), vec![1.0; len]);
    for centre in places.iter().map(|place| (place * len as f64) as usize) {
        for slice in centre.saturating_sub(reach)..len.min(centre + reach + 1) {
            gains[slice] *= band[slice.abs_diff(centre)];
        }
    }
    gains
}

#[cube]
impl Pointwise for SliceIllumination {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * profile_sum(site)
    }
}

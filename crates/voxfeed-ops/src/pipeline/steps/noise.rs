//! Noise that is independent in every voxel, channel and image.

use serde::{Deserialize, Serialize};

use super::{GaussianNoise, MAX_VALUE, fourier::amplitude};
use crate::pipeline::custom::*;

/// Each try at a gamma variate fails with a chance below 5%. If all do, it is the mode.
const GAMMA_TRIES: u32 = 4;
/// From this mean on, Poisson counts come from an expansion of their quantiles.
const LARGE_MEAN: f32 = 12.0;
/// Below it, a count is higher than this with a chance of less than 10⁻⁸.
const MAX_SMALL_COUNT: u32 = 36;

/// The distribution of [`AdditiveNoise`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`AdditiveNoise` has their formulas")]
pub enum Noise {
    Uniform,
    #[serde(alias = "gaussian")]
    Normal,
    Laplace,
    Beta,
}

impl Constant for Noise {
    const KIND: &'static str = r#""uniform", "normal", "laplace" or "beta""#;
}

step! {
    /// Adds `scale` times noise whose mean is 0.
    ///
    /// - `uniform`: from −1 to 1.
    /// - `normal`: of standard deviation 1.
    /// - `laplace`: of density `exp(−|n|) / 2`.
    /// - `beta`: `2·(B − alpha / (alpha + beta))`, for B from `Beta(alpha, beta)`.
    pub struct AdditiveNoise as "additive_noise" {
        required {
            /// The noise's law.
            distribution: Noise,
            /// Its scale, in the image's units.
            scale: Parameter [0.0..=MAX_VALUE],
        }
        optional {
            /// For `beta`: the first shape.
            alpha: Parameter [0.1..=1000.0] = 2.0,
            /// For `beta`: the second.
            beta: Parameter [0.1..=1000.0] = 2.0,
        }
    }
}

impl Operation for AdditiveNoise {
    fn check(&self) -> Result<(), String> {
        let plain = Self::new(self.distribution, 0.0);
        if self.distribution != Noise::Beta
            && (self.alpha != plain.alpha || self.beta != plain.beta)
        {
            return Err("alpha and beta are for distribution = \"beta\"".into());
        }
        Ok(())
    }

    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let numbers = |draw: &Self::Drawn| [draw.scale, draw.alpha, draw.beta];
        step.each_image(|step, x| match self.distribution {
            Noise::Uniform => step.pointwise(&Uniform, draws, numbers).on(x),
            Noise::Normal => step.pointwise(&GaussianNoise::new(0.0), draws, numbers).on(x),
            Noise::Laplace => step.pointwise(&Laplace, draws, numbers).on(x),
            Noise::Beta => step.pointwise(&Beta, draws, numbers).on(x),
        })
    }
}

struct Uniform;
struct Laplace;
struct Beta;

/// Strictly between −1 and 1, and never 0.
#[cube]
fn signed(site: &Site) -> Voxels {
    all(2.0f32) * site.uniform(0u32) - all(1.0f32)
}

#[cube]
impl Pointwise for Uniform {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + site.number(0usize) * signed(site)
    }
}

#[cube]
impl Pointwise for Laplace {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let lot = signed(site);
        let size = site.number(0usize) * lot.abs().ln();
        x + select_many(lot.less_than(&all(0.0f32)), size, -size)
    }
}

/// The logarithm of a gamma variate, by Marsaglia and Tsang (2000). It uses the streams from `first` on.
#[cube]
fn log_gamma_variate(site: &Site, shape: Voxels, #[comptime] first: u32) -> Voxels {
    // Their method needs a shape of at least 1, so it draws for `shape + 1`.
    let d = shape + all(2.0f32 / 3.0f32);
    let c = all(1.0f32) / (all(9.0f32) * d).sqrt();
    let mut accepted = all(0.0f32);
    #[unroll]
    for attempt in 0..GAMMA_TRIES {
        let normal = site.normal(comptime!(first + 1 + 2 * attempt));
        let root = (all(1.0f32) + c * normal).max(all(1e-10f32));
        let log = all(3.0f32) * root.ln();
        let bar = all(0.5f32) * normal * normal + d * (all(1.0f32) - root * root * root + log);
        let lot = site.uniform(comptime!(first + 2 + 2 * attempt)).ln();
        accepted = select_many(lot.less_than(&bar), log, accepted);
    }
    d.ln() + accepted + site.uniform(first).ln() / shape
}

#[cube]
impl Pointwise for Beta {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (alpha, beta) = (site.number(1usize), site.number(2usize));
        let first = log_gamma_variate(site, alpha, 0u32);
        let second = log_gamma_variate(site, beta, comptime!(2 * GAMMA_TRIES + 1));
        let share = all(1.0f32) / (all(1.0f32) + (second - first).min(all(80.0f32)).exp());
        x + all(2.0f32) * site.number(0usize) * (share - alpha / (alpha + beta))
    }
}

step! {
    /// Speckle: `x·U(low, high)`.
    pub struct MultiplicativeNoise as "multiplicative_noise" {
        required {
            /// The least factor.
            low: Parameter [-1e3..=1e3],
            /// The greatest.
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

step! {
    /// The noise of a magnitude image in MRI: `hypot(x + n₁, n₂)`, with both from `N(0, std²)`.
    ///
    /// If a channel has negative values, as Hounsfield units do, x is measured from its least value.
    pub struct RicianNoise as "rician_noise" {
        required {
            /// The standard deviation, in the image's units.
            std: Parameter [0.0..=MAX_VALUE],
        }
    }
}

impl Operation for RicianNoise {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let extremes = step.extremes(x)?;
            step.pointwise(self, draws, |draw| [draw.std]).statistics(extremes).on(x)
        })
    }
}

/// The value that stands for no signal.
#[cube]
fn dark_level(site: &Site) -> Voxels {
    site.minimum().min(all(0.0f32))
}

#[cube]
impl Pointwise for RicianNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let std = site.number(0usize);
        dark_level(site)
            + amplitude(x - dark_level(site) + std * site.normal(0u32), std * site.normal(1u32))
    }
}

step! {
    /// Sets random voxels to the greatest or the least value of their channel.
    pub struct SaltAndPepper as "salt_and_pepper" {
        required {
            /// The chance that a voxel is hit.
            amount: Parameter [0.0..=1.0],
        }
        optional {
            /// The share of those that get the greatest value.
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
        let lot = site.uniform(0u32);
        let grain =
            select_many(lot.less_than(&site.number(1usize)), site.maximum(), site.minimum());
        select_many(lot.less_than(&site.number(0usize)), grain, x)
    }
}

step! {
    /// Photon noise: `Poisson(photons·x) / photons`.
    ///
    /// If a channel has negative values, as Hounsfield units do, x is measured from its least value.
    /// From a mean of 12 on, the counts' distribution function is right to 10⁻³.
    pub struct ShotNoise as "shot_noise" {
        required {
            /// The mean count where x is 1. The fewer, the stronger the noise.
            photons: Parameter [1e-6..=MAX_VALUE],
        }
    }
}

impl Operation for ShotNoise {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let extremes = step.extremes(x)?;
            step.pointwise(self, draws, |draw| [draw.photons]).statistics(extremes).on(x)
        })
    }
}

/// By inversion, in a fixed number of rounds.
#[cube]
fn small_count(mean: Voxels, lot: Voxels) -> Voxels {
    let mut chance = (-mean).exp();
    let mut rest = lot - chance;
    let mut count = all(0.0f32);
    #[unroll]
    for next in 1..comptime!(MAX_SMALL_COUNT + 1) {
        chance *= mean * all(comptime!(1.0 / next as f32));
        // Rounding may leave a little of the lot over, which must not run on to the last round.
        chance = select_many(chance.less_than(&all(1e-9f32)), all(0.0f32), chance);
        let goes_on = rest.min(chance).greater_than(&all(0.0f32));
        count += select_many(goes_on, all(1.0f32), all(0.0f32));
        rest -= chance;
    }
    count
}

#[cube]
impl Pointwise for ShotNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let mean = (x - dark_level(site)).abs() * site.number(0usize);
        // Cornish and Fisher's expansion, as Giles (2016) gives it.
        let (w, root) = (site.normal(1u32), mean.sqrt());
        let skew = (all(2.0f32) + w * w) * (all(1.0f32 / 6.0f32) - w / (all(72.0f32) * root));
        let mut count = limit((mean + root * w + skew).floor(), all(0.0f32), all(f32::INFINITY));
        let is_small = mean.less_than(&all(LARGE_MEAN));
        if select_many(is_small, all(1.0f32), all(0.0f32)).vector_sum() > 0.0 {
            let small = small_count(mean.min(all(LARGE_MEAN)), site.uniform(0u32));
            count = select_many(is_small, small, count);
        }
        dark_level(site) + count / site.number(0usize)
    }
}

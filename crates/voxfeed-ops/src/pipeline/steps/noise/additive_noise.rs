use serde::{Deserialize, Serialize};

use super::GaussianNoise;
use crate::pipeline::{custom::*, steps::shared::checks::MAX_VALUE};

/// Each try at a gamma variate fails with a chance below 5%. If all do, it is the mode.
const GAMMA_TRIES: u32 = 4;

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
            /// The noise's distribution.
            distribution: Noise,
            /// The noise's scale, in the image's units.
            scale: Parameter [0.0..=MAX_VALUE],
        }
        optional {
            /// For `beta`: the first shape parameter.
            alpha: Parameter [0.1..=1000.0] = 2.0,
            /// For `beta`: the second shape parameter.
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
            Noise::Uniform => step.pointwise(&UniformNoise, draws, numbers).on(x),
            Noise::Normal => step.pointwise(&GaussianNoise::new(0.0), draws, numbers).on(x),
            Noise::Laplace => step.pointwise(&LaplaceNoise, draws, numbers).on(x),
            Noise::Beta => step.pointwise(&BetaNoise, draws, numbers).on(x),
        })
    }
}

struct UniformNoise;

struct LaplaceNoise;

struct BetaNoise;

/// A uniform number strictly between −1 and 1, and never 0.
#[cube]
fn signed(site: &Site) -> Voxels {
    all(2.0f32) * site.uniform(0u32) - all(1.0f32)
}

#[cube]
impl Pointwise for UniformNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + site.number(0usize) * signed(site)
    }
}

#[cube]
impl Pointwise for LaplaceNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let uniform = signed(site);
        let size = site.number(0usize) * uniform.abs().ln();
        x + select_many(uniform.less_than(&all(0.0f32)), size, -size)
    }
}

/// The logarithm of a gamma variate, by Marsaglia and Tsang (2000). It uses the streams from
/// `first` on.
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
        let uniform = site.uniform(comptime!(first + 2 + 2 * attempt)).ln();
        accepted = select_many(uniform.less_than(&bar), log, accepted);
    }
    d.ln() + accepted + site.uniform(first).ln() / shape
}

#[cube]
impl Pointwise for BetaNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (alpha, beta) = (site.number(1usize), site.number(2usize));
        let first = log_gamma_variate(site, alpha, 0u32);
        let second = log_gamma_variate(site, beta, comptime!(2 * GAMMA_TRIES + 1));
        let share = all(1.0f32) / (all(1.0f32) + (second - first).min(all(80.0f32)).exp());
        x + all(2.0f32) * site.number(0usize) * (share - alpha / (alpha + beta))
    }
}

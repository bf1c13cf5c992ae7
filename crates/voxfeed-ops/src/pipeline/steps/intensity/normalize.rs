use serde::{Deserialize, Serialize};

use crate::pipeline::{custom::*, steps::shared::rescale::fractions};

step! {
    /// Rescales each channel of each image, by its own statistics or by fixed numbers.
    ///
    /// - `z_score`: `(x − mean) / std`, with the population's standard deviation.
    /// - `min_max`: `(x − min) / (max − min)`.
    /// - `robust`: `(x − median) / (q75 − q25)`.
    /// - `percentile`: `clamp((x − q_lower) / (q_upper − q_lower), 0, 1)`.
    /// - `fixed`: `(x − mean) / std`, with the given `mean` and `std`. Each may list a number for
    ///   each channel. A recipe that gives either may leave out `method`.
    ///
    /// Percentiles are NumPy's. A channel whose divisor is 0 gives zeros. Missing voxels enter no
    /// statistic.
    pub struct Normalize as "normalize" {
        required {
            /// Which statistics are used.
            method: Normalization,
        }
        optional {
            /// Whether voxels that are 0 are left out of the statistics, and stay 0.
            nonzero: bool = false,
            /// For `percentile`: the percentile that becomes 0.
            lower: Parameter [0.0..=100.0] = 1.0,
            /// For `percentile`: the percentile that becomes 1.
            upper: Parameter [0.0..=100.0] = 99.0,
            /// For `fixed`: what is subtracted.
            mean: PerChannel [-1e30..=1e30] = 0.0,
            /// For `fixed`: what is divided by.
            std: PerChannel [1e-30..=1e30] = 1.0,
        }
    }
}

/// The method of [`Normalize`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Normalize` has their formulas")]
pub enum Normalization {
    #[serde(alias = "zscore")]
    ZScore,
    #[serde(alias = "minmax")]
    MinMax,
    Robust,
    Percentile,
    Fixed,
}

impl Constant for Normalization {
    const KIND: &'static str = r#""z_score", "min_max", "robust", "percentile" or "fixed""#;
}

impl Normalize {
    /// Normalises to a mean of 0 and a standard deviation of 1.
    pub fn z_score() -> Self {
        Self::new(Normalization::ZScore)
    }

    /// Normalises to the range from 0 to 1.
    pub fn min_max() -> Self {
        Self::new(Normalization::MinMax)
    }

    /// Normalises to a median of 0 and an interquartile range of 1.
    pub fn robust() -> Self {
        Self::new(Normalization::Robust)
    }

    /// Maps two percentiles to 0 and 1, and clamps what lies beyond them.
    pub fn percentile(lower: impl Into<Parameter>, upper: impl Into<Parameter>) -> Self {
        Self::new(Normalization::Percentile).lower(lower).upper(upper)
    }

    /// Normalises by given numbers: `(x − mean) / std`. Each is one number, or an array, a slice
    /// or a `Vec` with one for each channel.
    pub fn fixed(mean: impl Into<PerChannel>, std: impl Into<PerChannel>) -> Self {
        Self::new(Normalization::Fixed).mean(mean).std(std)
    }
}

impl Operation for Normalize {
    const IMPLIED: &'static [[&'static str; 3]] =
        &[["mean", "method", "fixed"], ["std", "method", "fixed"]];

    fn check(&self) -> Result<(), String> {
        let plain = Self::new(self.method);
        let has_percentiles = self.lower != plain.lower || self.upper != plain.upper;
        let has_numbers = self.mean != plain.mean || self.std != plain.std;
        if has_percentiles && self.method != Normalization::Percentile {
            return Err("lower and upper are for method = \"percentile\"".into());
        }
        if has_numbers && self.method != Normalization::Fixed {
            return Err("mean and std are for method = \"fixed\"".into());
        }
        if self.greatest().lower >= self.least().upper {
            return Err("lower must stay below upper".into());
        }
        Ok(())
    }

    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let numbers = |draw: &Self::Drawn| [draw.nonzero.into(), draw.mean[0], draw.std[0]];
        let summary = Summary::default().skip_zeros(self.nonzero);
        let is_listed = self.mean.listed_channels().or(self.std.listed_channels()).is_some();
        step.each_image(|step, x| {
            let x = match step.offsets().filter(|_| self.nonzero) {
                Some(offsets) => {
                    step.pointwise(&TrueZeros, draws, numbers).statistics(offsets).on(x)?
                }
                None => x,
            };
            match self.method {
                Normalization::ZScore => {
                    let summary = step.summary(x, summary.with_std())?;
                    step.pointwise(&ZScore, draws, numbers).statistics(summary).on(x)
                }
                Normalization::MinMax => {
                    let summary = step.summary(x, summary)?;
                    step.pointwise(&MinMax, draws, numbers).statistics(summary).on(x)
                }
                Normalization::Robust => {
                    let quartiles =
                        step.quantiles(x, &vec![[0.25, 0.5, 0.75]; draws.len()], self.nonzero)?;
                    step.pointwise(&Robust, draws, numbers).statistics(quartiles).on(x)
                }
                Normalization::Percentile => {
                    let ends = fractions(draws, |draw| [draw.lower, draw.upper]);
                    let ends = step.quantiles(x, &ends, self.nonzero)?;
                    step.pointwise(&Percentile, draws, numbers).statistics(ends).on(x)
                }
                Normalization::Fixed if is_listed || step.offsets().is_some() => {
                    let mean = step.channel_levels(x, draws, |draw| [&draw.mean])?;
                    let std = step.channel_numbers(x, draws, |draw| [&draw.std])?;
                    step.pointwise(&FixedByChannel, draws, numbers)
                        .statistics(mean)
                        .statistics(std)
                        .on(x)
                }
                Normalization::Fixed => step.pointwise(&Fixed, draws, numbers).on(x),
            }
        })
    }
}

#[cube]
fn rescale(x: Voxels, centre: Voxels, divisor: Voxels, site: &Site) -> Voxels {
    let zero = all(0.0f32);
    // Dividing by infinity gives zeros, and leaves a NaN as it is.
    let scaled = (x - centre) / select_many(divisor.equal(&zero), all(f32::INFINITY), divisor);
    let skips_zeros = site.number(0usize).not_equal(&zero);
    select_many(skips_zeros, select_many(x.equal(&zero), zero, scaled), scaled)
}

struct ZScore;
struct MinMax;
struct Robust;
struct Percentile;
struct Fixed;
/// Normalises by a fixed mean and deviation that come as statistics.
struct FixedByChannel;
/// For voxels that are relative to an offset: 0 just where the true value is 0.
struct TrueZeros;

#[cube]
impl Pointwise for ZScore {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        rescale(x, site.mean(), site.std(), site)
    }
}

#[cube]
impl Pointwise for MinMax {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        rescale(x, site.minimum(), site.maximum() - site.minimum(), site)
    }
}

#[cube]
impl Pointwise for Robust {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        rescale(x, site.statistic(1usize), site.statistic(2usize) - site.statistic(0usize), site)
    }
}

#[cube]
impl Pointwise for Percentile {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let lower = site.statistic(0usize);
        limit(rescale(x, lower, site.statistic(1usize) - lower, site), all(0.0f32), all(1.0f32))
    }
}

#[cube]
impl Pointwise for Fixed {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        rescale(x, site.number(1usize), site.number(2usize), site)
    }
}

#[cube]
impl Pointwise for FixedByChannel {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        rescale(x, site.statistic(0usize), site.statistic(1usize), site)
    }
}

#[cube]
impl Pointwise for TrueZeros {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (zero, true_zero) = (all(0.0f32), -site.statistic(0usize));
        select_many(
            x.equal(&true_zero),
            zero,
            select_many(x.equal(&zero), all(f32::MIN_POSITIVE), x),
        )
    }
}

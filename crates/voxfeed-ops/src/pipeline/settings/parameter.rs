use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use itertools::Itertools;
use rand::RngExt;
use rand_distr::StandardNormal;
use toml::{Table, Value};

use super::{DrawParameter, RecipeValue, Setting, spelling};
use crate::SampleRng;

/// A normal distribution is cut at this many deviations, so that every parameter has bounds.
const NORMAL_CUT: f64 = 3.0;
const DISTRIBUTIONS: &str = "{ uniform = [low, high] }, { log_uniform = [low, high] }, \
                             { around_one = [low, high] }, { normal = [mean, std] } or { choice = [a, b, ...] }";

/// A number of a step: fixed, as in `0.1`, or drawn for each sample, as in `0.0..0.2`.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter(Distribution);

#[derive(Clone, Debug, PartialEq)]
enum Distribution {
    Fixed(f64),
    Uniform([f64; 2]),
    /// Uniform over the whole numbers, both ends included.
    Whole([f64; 2]),
    LogUniform([f64; 2]),
    AroundOne([f64; 2]),
    Normal([f64; 2]),
    Choice(Arc<[f64]>),
}

impl Parameter {
    /// A distribution whose logarithm is uniform, so that `0.5..2.0` halves as often as it doubles.
    pub fn log_uniform(range: Range<f64>) -> Self {
        Self(Distribution::LogUniform([range.start, range.end]))
    }

    /// A factor that is as often below 1 as above it, and uniform on each side. nnU-Net draws its
    /// gamma so.
    pub fn around_one(range: Range<f64>) -> Self {
        Self(Distribution::AroundOne([range.start, range.end]))
    }

    /// A normal distribution, cut at three deviations.
    pub fn normal(mean: f64, std: f64) -> Self {
        Self(Distribution::Normal([mean, std]))
    }

    /// One of `values`, each with the same chance.
    pub fn choice(values: impl IntoIterator<Item = f64>) -> Self {
        Self(Distribution::Choice(values.into_iter().collect()))
    }

    /// The least and the greatest value that can be drawn.
    pub fn bounds(&self) -> [f64; 2] {
        match self.0 {
            Distribution::Fixed(value) => [value; 2],
            Distribution::Uniform(bounds)
            | Distribution::Whole(bounds)
            | Distribution::LogUniform(bounds)
            | Distribution::AroundOne(bounds) => bounds,
            Distribution::Normal([mean, std]) => [mean - NORMAL_CUT * std, mean + NORMAL_CUT * std],
            Distribution::Choice(ref values) => {
                let extremes = values.iter().copied().minmax_by(f64::total_cmp);
                extremes.into_option().map_or([f64::NAN; 2], Into::into)
            }
        }
    }

    pub(in crate::pipeline) fn fixed(&self) -> Option<f64> {
        if let Distribution::Fixed(value) = self.0 { Some(value) } else { None }
    }

    pub(in crate::pipeline) fn may_draw(&self, value: f64) -> bool {
        let [low, high] = self.bounds();
        match &self.0 {
            Distribution::Choice(values) => values.contains(&value),
            Distribution::Whole(_) if value.fract() != 0.0 => false,
            _ => (low..=high).contains(&value),
        }
    }

    pub(in crate::pipeline) fn check(
        &self,
        name: &str,
        allowed: &RangeInclusive<f64>,
    ) -> Result<(), String> {
        let ([low, high], (least, most)) = (self.bounds(), allowed.clone().into_inner());
        let outlier = [low, high].into_iter().find(|value| !allowed.contains(value));
        let outlier =
            outlier.map(|it| if it.abs() < 1e16 { it.to_string() } else { format!("{it:e}") });
        Err(match (&self.0, outlier) {
            (Distribution::Choice(values), _) if values.is_empty() => {
                format!("{name} has nothing to choose from")
            }
            (Distribution::Normal([_, ..0.0]), _) => format!("the deviation of {name} is negative"),
            (Distribution::Normal(_), Some(value)) => format!(
                "{name} must be between {least} and {most}, but three deviations reach {value}"
            ),
            (_, Some(value)) => format!("{name} must be between {least} and {most}, not {value}"),
            _ if low > high => format!("the range of {name} runs backwards, from {low} to {high}"),
            (Distribution::LogUniform(_), _) if low <= 0.0 => {
                format!("a log_uniform {name} must be positive")
            }
            (Distribution::AroundOne(_), _) if !(low..=high).contains(&1.0) => {
                format!("the range of an around_one {name} must hold 1")
            }
            _ => return Ok(()),
        })
    }

    /// Draws a value. The parameter must have passed its check.
    pub(in crate::pipeline) fn sample(&self, rng: &mut SampleRng) -> f64 {
        let [low, high] = self.bounds();
        let value = match &self.0 {
            Distribution::Fixed(value) => *value,
            Distribution::Uniform(_) => low + (high - low) * rng.random::<f64>(),
            Distribution::Whole(_) => (low + (high - low + 1.0) * rng.random::<f64>()).floor(),
            Distribution::LogUniform(_) => low * libm::pow(high / low, rng.random()),
            Distribution::AroundOne(_) => {
                let side = 2.0 * rng.random::<f64>() - 1.0;
                1.0 + side * if side < 0.0 { 1.0 - low } else { high - 1.0 }
            }
            Distribution::Normal([mean, std]) => loop {
                let deviations: f64 = rng.sample(StandardNormal);
                if deviations.abs() <= NORMAL_CUT {
                    break mean + deviations * std;
                }
            },
            Distribution::Choice(values) => {
                values[(values.len() as f64 * rng.random::<f64>()) as usize]
            }
        };
        value.clamp(low, high)
    }

    fn written(&self, number: fn(f64) -> Value) -> Value {
        let (name, values) = match &self.0 {
            Distribution::Fixed(value) => return number(*value),
            Distribution::Uniform(values) | Distribution::Whole(values) => ("uniform", &values[..]),
            Distribution::LogUniform(values) => ("log_uniform", &values[..]),
            Distribution::AroundOne(values) => ("around_one", &values[..]),
            Distribution::Normal(values) => ("normal", &values[..]),
            Distribution::Choice(values) => ("choice", &values[..]),
        };
        let values = Value::Array(values.iter().copied().map(number).collect());
        Table::from_iter([(name.into(), values)]).into()
    }
}

impl From<f64> for Parameter {
    fn from(value: f64) -> Self {
        Self(Distribution::Fixed(value))
    }
}

impl From<Range<f64>> for Parameter {
    fn from(range: Range<f64>) -> Self {
        Self(Distribution::Uniform([range.start, range.end]))
    }
}

impl Setting for Parameter {
    type Drawn = f64;

    fn draw(&self, source: &mut DrawParameter) -> f64 {
        source(self)
    }
}

impl RecipeValue for Parameter {
    fn kind() -> String {
        "a number".into()
    }

    fn read(value: &Value) -> Result<Self, String> {
        let distribution = || {
            let (name, values) = value.as_table()?.iter().exactly_one().ok()?;
            let values: Vec<f64> = values.clone().try_into().ok()?;
            match (spelling(name).as_str(), &values[..]) {
                ("uniform", &[low, high]) => Some(Distribution::Uniform([low, high])),
                ("log_uniform", &[low, high]) => Some(Distribution::LogUniform([low, high])),
                ("around_one", &[low, high]) => Some(Distribution::AroundOne([low, high])),
                ("normal", &[mean, std]) => Some(Distribution::Normal([mean, std])),
                ("choice", _) => Some(Distribution::Choice(values.into())),
                _ => None,
            }
        };
        let distribution =
            value.clone().try_into().ok().map(Distribution::Fixed).or_else(distribution);
        distribution
            .map(Self)
            .ok_or_else(|| format!("must be a number, {DISTRIBUTIONS}, not {value}"))
    }

    fn write(&self) -> Value {
        self.written(Value::Float)
    }
}

/// A whole number of a step: fixed, as in `3`, or drawn for each sample, as in `0..=3`.
#[derive(Clone, Debug, PartialEq)]
pub struct Count(Parameter);

impl Count {
    /// One of `values`, each with the same chance.
    pub fn choice(values: impl IntoIterator<Item = i32>) -> Self {
        Self(Parameter::choice(values.into_iter().map(f64::from)))
    }

    /// Every value that can be drawn.
    pub fn values(&self) -> impl Iterator<Item = i32> {
        let [low, high] = self.0.bounds();
        (low as i32..=high as i32).filter(|&value| self.0.may_draw(value.into()))
    }
}

impl From<i32> for Count {
    fn from(value: i32) -> Self {
        Self(f64::from(value).into())
    }
}

impl From<RangeInclusive<i32>> for Count {
    fn from(range: RangeInclusive<i32>) -> Self {
        Self(Parameter(Distribution::Whole([*range.start(), *range.end()].map(f64::from))))
    }
}

impl Setting for Count {
    type Drawn = i32;

    fn draw(&self, source: &mut DrawParameter) -> i32 {
        source(&self.0) as i32
    }
}

impl RecipeValue for Count {
    fn kind() -> String {
        "a whole number".into()
    }

    fn read(value: &Value) -> Result<Self, String> {
        let are_whole = |values: &[f64]| values.iter().all(|value| value.fract() == 0.0);
        match Parameter::read(value).map(|parameter| parameter.0) {
            Ok(Distribution::Fixed(value)) if are_whole(&[value]) => Ok(Distribution::Fixed(value)),
            Ok(Distribution::Uniform(bounds)) if are_whole(&bounds) => {
                Ok(Distribution::Whole(bounds))
            }
            Ok(Distribution::Choice(values)) if are_whole(&values) => {
                Ok(Distribution::Choice(values))
            }
            _ => {
                Err(format!("must be a whole number, or a uniform or choice of them, not {value}"))
            }
        }
        .map(|distribution| Self(Parameter(distribution)))
    }

    fn write(&self) -> Value {
        self.0.written(|value| Value::Integer(value as i64))
    }
}

use std::ops::{Range, RangeInclusive};

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::SampleRng;

/// A number of a step: fixed, as in `0.1`, or drawn uniformly for each sample, as in `0.0..0.2`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct Parameter {
    low: f64,
    high: f64,
}

impl Parameter {
    pub(super) fn check(self, name: &str, allowed: RangeInclusive<f64>) -> Result<(), String> {
        let Self { low, high } = self;
        if let Some(value) = [low, high].into_iter().find(|value| !allowed.contains(value)) {
            return Err(format!(
                "{name} must be between {} and {:e}, not {value}",
                allowed.start(),
                allowed.end()
            ));
        }
        if low > high {
            return Err(format!("the range of {name} runs backwards, from {low} to {high}"));
        }
        Ok(())
    }

    pub(super) fn draw(self, rng: &mut SampleRng) -> f32 {
        (self.low + (self.high - self.low) * rng.random::<f64>()) as f32
    }
}

impl From<f64> for Parameter {
    fn from(value: f64) -> Self {
        Self { low: value, high: value }
    }
}

impl From<Range<f64>> for Parameter {
    fn from(range: Range<f64>) -> Self {
        Self { low: range.start, high: range.end }
    }
}

/// A parameter in a recipe.
#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a number or { uniform = [low, high] }"
)]
enum Written {
    Fixed(f64),
    Uniform { uniform: [f64; 2] },
}

impl From<Written> for Parameter {
    fn from(written: Written) -> Self {
        match written {
            Written::Fixed(value) => value.into(),
            Written::Uniform { uniform: [low, high] } => Self { low, high },
        }
    }
}

impl From<Parameter> for Written {
    fn from(Parameter { low, high }: Parameter) -> Self {
        if low == high { Self::Fixed(low) } else { Self::Uniform { uniform: [low, high] } }
    }
}

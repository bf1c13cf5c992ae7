use serde::{Deserialize, Serialize};
use voxfeed_kernels::intensity::z_score;

use super::step::Operation;
use crate::{Arrays, Result, Role, SampleRng};

/// Rescales each channel of each image by its own statistics.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    method: Method,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    #[serde(alias = "zscore", alias = "z-score")]
    ZScore,
}

impl Normalize {
    /// `(x − mean) / std`, with the population's standard deviation. A constant channel gives zeros.
    pub fn z_score() -> Self {
        Self { method: Method::ZScore }
    }
}

impl Operation for Normalize {
    const NAME: &'static str = "normalize";
    type Draw = bool;

    fn draw(&self, _: &mut SampleRng) -> bool {
        true
    }

    fn apply(&self, arrays: &mut Arrays, fires: &[bool]) -> Result<()> {
        arrays.with_role(Role::Image).try_for_each(|image| Ok(z_score(&mut image.array, fires)?))
    }
}

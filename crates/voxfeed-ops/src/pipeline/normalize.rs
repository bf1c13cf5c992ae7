use serde::{Deserialize, Serialize};
use voxfeed_kernels::intensity::{min_max, z_score};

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
    #[serde(alias = "minmax", alias = "min-max")]
    MinMax,
}

impl Normalize {
    /// `(x − mean) / std`, with the population's standard deviation. A constant channel gives zeros.
    pub fn z_score() -> Self {
        Self { method: Method::ZScore }
    }

    /// `(x − min) / (max − min)`. A constant channel gives zeros.
    pub fn min_max() -> Self {
        Self { method: Method::MinMax }
    }
}

impl Operation for Normalize {
    const NAME: &'static str = "normalize";
    type Draw = bool;

    fn draw(&self, _: &mut SampleRng) -> bool {
        true
    }

    fn apply(&self, arrays: &mut Arrays, fires: &[bool]) -> Result<()> {
        let rescale = match self.method {
            Method::ZScore => z_score,
            Method::MinMax => min_max,
        };
        arrays.with_role(Role::Image).try_for_each(|image| Ok(rescale(&mut image.array, fires)?))
    }
}

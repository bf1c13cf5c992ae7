use rand::RngExt;
use serde::{Deserialize, Serialize};
use voxfeed_kernels::intensity::{Noise, add_gaussian_noise};

use super::{Parameter, step::Operation};
use crate::{Arrays, Result, Role, SampleRng, Seed};

/// Adds independent noise to every voxel of each image: `x + N(0, std²)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GaussianNoise {
    std: Parameter,
}

impl GaussianNoise {
    /// Noise with the standard deviation `std`, in the image's units, from 0 to 10⁹.
    pub fn new(std: impl Into<Parameter>) -> Self {
        Self { std: std.into() }
    }
}

impl Operation for GaussianNoise {
    const NAME: &'static str = "gaussian_noise";
    type Draw = Noise;

    fn check(&self) -> Result<(), String> {
        self.std.check("std", 0.0..=1e9)
    }

    fn draw(&self, rng: &mut SampleRng) -> Noise {
        Noise::new(self.std.draw(rng), rng.random())
    }

    fn apply(&self, arrays: &mut Arrays, draws: &[Noise]) -> Result<()> {
        for (number, image) in (0..).zip(arrays.with_role(Role::Image)) {
            // The images of a sample share the strength, but not the noise.
            let own =
                |noise: &Noise| Noise::new(noise.std, Seed::new(noise.key).child(number).bits());
            add_gaussian_noise(&mut image.array, &draws.iter().map(own).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

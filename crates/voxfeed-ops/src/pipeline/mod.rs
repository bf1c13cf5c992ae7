//! Augmentation on the device, with parameters drawn for each sample.
//!
//! ```
//! use voxfeed_ops::pipeline::{Axis, Flip, GaussianNoise, Normalize, Pipeline, Transform};
//!
//! let pipeline = Pipeline::new()
//!     .then(Normalize::z_score())
//!     .then(GaussianNoise::new(0.0..0.2).p(0.5))
//!     .then(Flip::new([Axis::X]).p(0.5));
//! assert!(pipeline.check().is_ok());
//! ```

mod flip;
mod gaussian_noise;
mod normalize;
mod parameter;
mod recipe;
mod step;

pub use flip::{Axis, Flip};
pub use gaussian_noise::GaussianNoise;
pub use normalize::Normalize;
pub use parameter::Parameter;
pub use step::{Step, Transform};

use crate::{Arrays, Error, Result, Seed};

/// Steps that are applied to a batch in order.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    steps: Vec<Step>,
}

impl Pipeline {
    /// A pipeline that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step at the end.
    #[must_use]
    pub fn then(mut self, step: impl Into<Step>) -> Self {
        self.steps.push(step.into());
        self
    }

    /// Refuses parameters that are out of range.
    pub fn check(&self) -> Result<()> {
        self.steps.iter().try_for_each(Step::check)
    }

    /// Transforms a batch, and waits for the device once, at the end.
    ///
    /// There is a seed for each sample, and a sample's result depends on no other sample.
    pub fn apply(&self, mut arrays: Arrays, seeds: &[Seed]) -> Result<Arrays> {
        self.check()?;
        if let Some((name, _, image)) =
            arrays.iter().find(|(.., image)| image.array.shape()[0] != seeds.len())
        {
            return Err(Error::Invalid(format!(
                "`{name}` is {:?}, but there are {} seeds",
                image.shape(),
                seeds.len()
            )));
        }
        for (number, step) in (0..).zip(&self.steps) {
            let seeds: Vec<Seed> = seeds.iter().map(|seed| seed.child(number)).collect();
            step.run(&mut arrays, &seeds)?;
        }
        if let Some((.., first)) = arrays.iter().next() {
            let buffers = arrays.iter().map(|(.., image)| image.array.handle());
            cubecl::future::block_on(first.array.client().sync_buffers(buffers))?;
        }
        Ok(arrays)
    }
}

//! Augmentation on the device, with parameters drawn for each sample.
//!
//! A [`Pipeline`] and a seed for each sample give a [`Plan`], which holds all that was drawn. The
//! plan's steps are recorded, fused into few launches, and then run. [`custom`] is for writing
//! steps.
//!
//! ```
//! # use voxfeed_ops as voxfeed;
//! use voxfeed::pipeline::{steps::*, *};
//!
//! let pipeline = Pipeline::new()
//!     .then(Affine::new().rotation(-20.0..20.0).scale(0.8..1.25))
//!     .then(Elastic::new(12.0, 2.0).p(0.3))
//!     .then(Normalize::z_score())
//!     .then(OneOf::new().or(GaussianNoise::new(0.0..0.2)).or(GaussianBlur::new([0.5, 1.0, 1.0])));
//! assert_eq!(Pipeline::from_toml(&pipeline.to_toml())?.to_toml(), pipeline.to_toml());
//! # Ok::<(), voxfeed_ops::Error>(())
//! ```

mod catalogue;
pub mod custom;
pub(crate) mod graph;
mod operation;
mod per_channel;
mod plan;
mod recipe;
pub(crate) mod settings;
mod step;
mod step_type;
pub mod steps;

use std::sync::Arc;

pub use catalogue::{Catalogue, Description};
pub use graph::{Labels, Launch, Program};
pub use plan::Plan;
use serde::{Deserialize, Serialize};
pub use settings::{
    Auto, Axes, Count, EachAxis, Offsets, Parameter, PerAxis, PerChannel, SettingDescription,
};
pub use step::{OneOf, Step, Transform};
pub use voxfeed_kernels::Border;
use voxfeed_kernels::Table;

use self::settings::Constant;
pub use crate::image::Axis;
use crate::{Arrays, Result, Seed};

/// Steps that are applied to a batch in order.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Pipeline {
    steps: Arc<Vec<Step>>,
    fusion: Fusion,
    /// Each plan's table of parameters is made as a successor of this one.
    tables: Table,
}

/// Which steps share a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fusion {
    /// Neighbouring steps share launches, and a loader folds leading geometry into the read from
    /// the volume.
    #[default]
    Full,
    /// Neighbouring steps share launches, but no voxel beyond a sample's crop is read.
    WithinCrop,
    /// Each step is finished before the next one starts.
    Off,
}

impl Pipeline {
    /// A pipeline that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step at the end.
    pub fn then(mut self, step: impl Into<Step>) -> Self {
        Arc::make_mut(&mut self.steps).push(step.into());
        self
    }

    /// Limits which steps share a launch.
    pub fn fusion(self, fusion: Fusion) -> Self {
        Self { fusion, ..self }
    }

    /// Checks the parameters of every step. Reading a recipe and building a loader call this.
    ///
    /// # Errors
    ///
    /// If a parameter is out of its range or past a limit, or a step's settings contradict each
    /// other.
    pub fn check(&self) -> Result<()> {
        Ok(self.steps.iter().try_for_each(Step::check)?)
    }

    /// Draws the parameters of a batch that has a sample for each seed.
    ///
    /// # Errors
    ///
    /// If the pipeline fails its [`check`](Self::check).
    pub fn plan(&self, seeds: &[Seed]) -> Result<Plan> {
        self.check()?;
        Ok(Plan::draw(self, seeds))
    }

    /// Transforms a batch, and waits for the device once, at the end.
    ///
    /// There is a seed for each sample, and a sample's result depends on no other sample. Missing
    /// voxels stay NaN; only a loader makes them 0.
    ///
    /// # Errors
    ///
    /// If a step has a bad parameter or does not fit the arrays, there are not as many seeds as
    /// samples, or the device fails or has no room.
    pub fn apply(&self, arrays: Arrays, seeds: &[Seed]) -> Result<Arrays> {
        self.plan(seeds)?.apply(arrays)
    }

    /// Lists the launches that would transform `arrays`. They are the same whatever is drawn.
    ///
    /// # Errors
    ///
    /// If a step has a bad parameter, or does not fit the arrays.
    pub fn explain(&self, arrays: &Arrays) -> Result<Vec<Launch>> {
        let samples = arrays.iter().next().map_or(0, |(.., image)| image.array.shape()[0]);
        Ok(self.plan(&vec![Seed::new(0); samples])?.compile(arrays)?.launches())
    }
}

impl Constant for Fusion {
    const KIND: &'static str = r#""full", "within_crop" or "off""#;
}

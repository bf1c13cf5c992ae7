//! What decides a run's batches.

use anyhow::Result;
use clap::{ValueEnum, value_parser};

use crate::{
    compass::Structure,
    data::{Spacing, Tips},
    preset::{Preset, PresetName},
    scan::Scan,
};

/// A batch of the full preset then stays below voxfeed's 2³¹ voxels.
const MAX_BATCH_SIZE: i64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Heading {
    /// From the structure tensor, as a probe on the device
    Tensor,
    /// From the annotation behind the tip
    Annotation,
}

/// The options that `train` and `bench` share.
#[derive(clap::Args)]
pub struct Job {
    /// Where a crop's heading comes from [default: annotation for tiny, tensor for full]
    #[arg(long, value_enum)]
    pub heading: Option<Heading>,
    /// What the structure tensor looks for
    #[arg(long, value_enum, default_value = "auto")]
    pub structure: Structure,
    /// Crops in a batch [default: the preset's]
    #[arg(long, value_parser = value_parser!(u16).range(1..=MAX_BATCH_SIZE))]
    pub batch_size: Option<u16>,
    /// Take this many training crops from each region of 64³ voxels, to read less
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub locality: u32,
    /// Seeds the weights and the training crops. Validation does not depend on it
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

impl Job {
    pub fn tips(&self, scans: &[Scan], name: PresetName) -> Result<Tips> {
        let mut preset = Preset::named(name);
        preset.batch_size = self.batch_size.map_or(preset.batch_size, usize::from);
        let tips = Tips::new(scans, &preset, Spacing::Random)?;
        let compass = match (self.heading, name) {
            (Some(Heading::Annotation), _) | (None, PresetName::Tiny) => None,
            _ => Some(tips.compass_for(self.structure)?),
        };
        Ok(tips.with_compass(compass).with_locality(self.locality))
    }
}

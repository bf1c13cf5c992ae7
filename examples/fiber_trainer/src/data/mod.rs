//! From annotated volumes to batches of tensors.

mod raster;
mod regions;
mod targets;
mod tips;

use std::{ops::Range, sync::Arc};

use anyhow::Result;
use burn::prelude::*;
use voxfeed::{Arrays, DataLoaderBuilder, Shard, prelude::*};

pub use self::{
    targets::{Crossings, Segment, Targets},
    tips::{Spacing, Tip, Tips},
};
use crate::preset::Preset;

const CROP: &str = "ct";
const PLANES: &str = "planes";
const NEIGHBOURS: &str = "neighbours";

// The augmentation of intensities, after a z-score.
pub const BLUR_CHANCE: f64 = 0.25;
pub const BLUR_SIGMAS: Range<f64> = 0.5..1.25;
pub const BLUR_TRUNCATE: f64 = 3.0;
pub const CONTRASTS: Range<f64> = 1.0 / 1.4..1.4;
pub const OFFSETS: Range<f64> = -0.8..0.8;
pub const NOISES: Range<f64> = 0.0..0.24;

/// All that a training step needs, on its device.
#[derive(Clone, Debug)]
pub struct Inputs {
    pub crops: Tensor<5>,
    /// `[sample, 1, plane, 3]`: two offsets, and 1 if the fiber crosses the plane or else 0.
    pub planes: Tensor<4>,
    /// 1 in the voxels of a crop where a trace has jumped to another fiber.
    pub neighbours: Tensor<5, Int>,
}

impl Inputs {
    pub fn of(batch: &Batch<Targets>) -> Result<Self> {
        Ok(Self {
            crops: batch.tensor(CROP)?,
            planes: batch.tensor(PLANES)?,
            neighbours: batch.labels(NEIGHBOURS)?,
        })
    }
}

pub fn loader(tips: &Arc<Tips>) -> DataLoaderBuilder<Batch<Targets>> {
    let preset = tips.preset.clone();
    let finish = move |device: &voxfeed::Device, arrays: Arrays, targets: &[Targets]| {
        let planes = Vec::from_iter(targets.iter().flat_map(Targets::planes));
        let shape = [targets.len(), 1, preset.planes.len(), 3];
        let neighbours = raster::neighbours(device, targets, preset.crop)?;
        let planes = neighbours.beside(&shape, &planes)?;
        Ok(arrays.with(PLANES, Role::Auxiliary, planes).with(NEIGHBOURS, Role::Mask, neighbours))
    };
    let preset = &tips.preset;
    DataLoader::builder_with(Arc::clone(tips), finish)
        .shard(Shard::WHOLE)
        .batch_size(preset.batch_size)
        .precision(preset.precision)
        .pipeline(if tips.spacing == Spacing::Random {
            augmentation(preset)
        } else {
            standardising()
        })
        // A batch passes the device twice, for its probes and for its crops.
        .prefetch(6)
        .prefetch_bytes(2 << 30)
}

pub fn standardising() -> Pipeline {
    Pipeline::new().then(Normalize::z_score())
}

fn augmentation(preset: &Preset) -> Pipeline {
    let mut pipeline = standardising();
    if preset.varies_intensity {
        pipeline = pipeline
            .then(GaussianBlur::new(BLUR_SIGMAS).truncate(BLUR_TRUNCATE).p(BLUR_CHANCE))
            // The mean is 0, so a factor is a contrast.
            .then(BrightnessMultiply::new(CONTRASTS))
            .then(BrightnessAdd::new(OFFSETS));
    }
    pipeline.then(GaussianNoise::new(NOISES))
}

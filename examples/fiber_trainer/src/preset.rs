//! The sizes and rates of a job.

use std::{array::from_fn, ops::Range};

use burn::tensor::FloatDType;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// The distance between predicted planes, in voxels.
pub const PLANE_PITCH: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PresetName {
    /// Learns in a minute or two on two cores
    Tiny,
    /// The job at its real size, for a GPU
    Full,
}

#[derive(Clone, Debug)]
pub struct Preset {
    /// Along the heading, then the two sideways axes, on which the tip is centred.
    pub crop: [usize; 3],
    /// The tip's index along the heading.
    pub tip_index: usize,
    /// How far ahead of the tip each predicted plane lies, in voxels.
    pub planes: Vec<f64>,
    /// How many of them a trace takes before it looks again.
    pub committed_planes: usize,
    /// The output channels of each stride-2 convolution.
    pub channels: [usize; 3],
    /// The features of each slice across the heading.
    pub slice_features: usize,
    pub hidden: usize,
    pub precision: FloatDType,
    pub batch_size: usize,
    pub steps: u32,
    pub learning_rate: f64,
    /// How far, and how often, a training tip is pushed off its fiber.
    pub push_voxels: Range<f64>,
    pub push_chance: f64,
    /// Whether crops also get blur, contrast and an offset.
    pub varies_intensity: bool,
}

impl Preset {
    pub fn named(name: PresetName) -> Self {
        let planes = |count: u8| (1..=count).map(|plane| f64::from(plane) * PLANE_PITCH).collect();
        match name {
            PresetName::Tiny => Self {
                crop: [32, 24, 24],
                tip_index: 8,
                planes: planes(10),
                committed_planes: 2,
                channels: [8, 16, 32],
                slice_features: 64,
                hidden: 128,
                precision: FloatDType::F32,
                batch_size: 16,
                steps: 2000,
                learning_rate: 3e-3,
                push_voxels: 0.0..2.0,
                push_chance: 0.3,
                varies_intensity: false,
            },
            PresetName::Full => Self {
                crop: [144, 104, 104],
                tip_index: 72,
                planes: planes(35),
                committed_planes: 4,
                channels: [32, 64, 128],
                slice_features: 128,
                hidden: 512,
                precision: FloatDType::BF16,
                batch_size: 32,
                steps: 10_000,
                learning_rate: 1e-3,
                push_voxels: 3.0..6.0,
                push_chance: 0.2,
                varies_intensity: true,
            },
        }
    }

    /// Where the tip lies in a crop.
    pub fn tip_in_crop(&self) -> [f64; 3] {
        from_fn(|axis| match axis {
            0 => self.tip_index as f64,
            _ => (self.crop[axis] - 1) as f64 / 2.0,
        })
    }

    pub fn voxels(&self) -> usize {
        self.crop.iter().product()
    }

    /// The shape of a batch of crops.
    pub fn shape(&self, samples: usize) -> [usize; 5] {
        let [depth, height, width] = self.crop;
        [samples, 1, depth, height, width]
    }
}

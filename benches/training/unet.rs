//! A U-Net like nnU-Net's. The peer takes the parameters in the order of these fields.

use burn::{nn::PaddingConfig3d, prelude::*};
use voxfeed::nn::{
    Conv3d, Conv3dConfig, ConvTranspose3d, ConvTranspose3dConfig, InstanceNorm, InstanceNormConfig,
    cat_channels,
};

const CLASSES: usize = 3;
const SLOPE: f64 = 0.01;

#[derive(Module, Debug)]
pub struct UNet {
    encoder: Vec<Stage>,
    /// From the bottom up.
    decoder: Vec<Rise>,
    head: Conv3d,
}

/// Two convolutions, each with instance norm and a leaky ReLU.
#[derive(Module, Debug)]
struct Stage {
    blocks: Vec<Block>,
}

#[derive(Module, Debug)]
struct Block {
    convolution: Conv3d,
    norm: InstanceNorm,
}

/// A level of the decoder.
#[derive(Module, Debug)]
struct Rise {
    up: ConvTranspose3d,
    stage: Stage,
}

impl UNet {
    /// For inputs of one channel. `channels` are those of each level, from the top down.
    pub fn new(channels: &[usize], device: &Device) -> Self {
        let mut encoder = vec![Stage::new([1, channels[0]], 1, device)];
        encoder.extend(channels.windows(2).map(|pair| Stage::new([pair[0], pair[1]], 2, device)));
        let rise = |pair: &[usize]| Rise {
            up: ConvTranspose3dConfig::new([pair[1], pair[0]], [2; 3])
                .with_stride([2; 3])
                .init(device),
            stage: Stage::new([2 * pair[0], pair[0]], 1, device),
        };
        Self {
            encoder,
            decoder: channels.windows(2).rev().map(rise).collect(),
            head: Conv3dConfig::new([channels[0], CLASSES], [1; 3]).init(device),
        }
    }

    pub fn forward(&self, input: Tensor<5>) -> Tensor<5> {
        let (mut features, mut skips) = (self.encoder[0].forward(input), Vec::new());
        for stage in &self.encoder[1..] {
            skips.push(features.clone());
            features = stage.forward(features);
        }
        for (Rise { up, stage }, skip) in self.decoder.iter().zip(skips.into_iter().rev()) {
            features = stage.forward(cat_channels(up.forward(features), skip));
        }
        self.head.forward(features)
    }

    /// Of the convolutions, forward and backward, for each voxel of the input.
    pub fn flops_per_voxel(channels: &[usize]) -> f64 {
        // Each product is two operations in each of three passes, but the input needs no gradient.
        let (first, top) = (27 * channels[0], 27 * channels[0].pow(2) + channels[0] * CLASSES);
        let level = |(number, pair): (usize, &[usize])| {
            let (upper, lower) = (pair[0], pair[1]);
            let on_upper = upper * lower + 27 * 3 * upper * upper;
            let on_lower = 27 * (upper + lower) * lower;
            (on_upper as f64 + on_lower as f64 / 8.0) / 8f64.powi(number as i32)
        };
        let levels: f64 = channels.windows(2).enumerate().map(level).sum();
        4.0 * first as f64 + 6.0 * (top as f64 + levels)
    }
}

impl Stage {
    fn new([inputs, outputs]: [usize; 2], stride: usize, device: &Device) -> Self {
        let block = |inputs, stride| Block {
            convolution: Conv3dConfig::new([inputs, outputs], [3; 3])
                .with_stride([stride; 3])
                .with_padding(PaddingConfig3d::Explicit(1, 1, 1))
                .init(device),
            norm: InstanceNormConfig::new(outputs).init(device),
        };
        Self { blocks: vec![block(inputs, stride), block(outputs, 1)] }
    }

    fn forward(&self, input: Tensor<5>) -> Tensor<5> {
        self.blocks.iter().fold(input, |features, Block { convolution, norm }| {
            norm.forward_leaky_relu(convolution.forward(features), SLOPE)
        })
    }
}

//! A small U-Net from `voxfeed::nn`, which the segmentation examples share.

use burn::{nn::PaddingConfig3d, prelude::*, tensor::DType};
use voxfeed::{
    burn_device,
    cubecl::ir::{ElemType, FloatKind},
    kernels::conv::has_matrix_units,
    nn::{
        Conv3d, Conv3dConfig, ConvTranspose3d, ConvTranspose3dConfig, InstanceNorm,
        InstanceNormConfig, cat_channels,
    },
};

/// The channels at each resolution, from the finest on. Multiples of 8 suit the kernels best.
const FEATURES: [usize; 3] = [8, 16, 32];
const LEAKY_SLOPE: f64 = 0.01;

#[derive(Module, Debug)]
pub struct UNet {
    stem: Block,
    levels: Vec<Level>,
    head: Conv3d,
    computes_in_bf16: bool,
}

impl UNet {
    /// A model to train beside `device`. Its `kernel` is 1 or 3 along each axis, and an axis with 1
    /// is never halved. So `[1, 3, 3]` suits 2D images that are given a z axis.
    pub fn new(
        channels: usize,
        kernel: [usize; 3],
        outputs: usize,
        device: &voxfeed::Device,
    ) -> Self {
        let computes_in_bf16 = has_matrix_units(&device.client(), ElemType::Float(FloatKind::BF16));
        let device = &burn_device(device).autodiff();
        let level = |pair: &[usize]| Level::new([pair[0], pair[1]], kernel, device);
        Self {
            stem: Block::new([channels, FEATURES[0]], kernel, [1; 3], device),
            levels: FEATURES.windows(2).map(level).collect(),
            head: Conv3dConfig::new([FEATURES[0], outputs], [1; 3]).init(device),
            computes_in_bf16,
        }
    }

    /// The `f32` logits of each voxel. The layers compute in their input's type, with `f32` weights.
    pub fn logits(&self, image: Tensor<5>) -> Tensor<5> {
        let dtype = if self.computes_in_bf16 { DType::BF16 } else { DType::F32 };
        let mut features = self.stem.forward(image.cast(dtype));
        let mut skips = Vec::new();
        for level in &self.levels {
            skips.push(features.clone());
            features = level.down.forward(features);
        }
        for (level, skip) in self.levels.iter().zip(skips).rev() {
            features = level.ascend(features, skip);
        }
        self.head.forward(features).cast(DType::F32)
    }
}

/// The way down to half the resolution, and the way back up.
#[derive(Module, Debug)]
struct Level {
    down: Block,
    up: ConvTranspose3d,
    merge: Block,
}

impl Level {
    fn new([fine, coarse]: [usize; 2], kernel: [usize; 3], device: &Device) -> Self {
        let stride = kernel.map(|size| size.min(2));
        Self {
            down: Block::new([fine, coarse], kernel, stride, device),
            up: ConvTranspose3dConfig::new([coarse, fine], stride).with_stride(stride).init(device),
            merge: Block::new([2 * fine, fine], kernel, [1; 3], device),
        }
    }

    fn ascend(&self, coarse: Tensor<5>, skip: Tensor<5>) -> Tensor<5> {
        let mut fine = self.up.forward(coarse);
        // An odd length comes back one voxel longer.
        if fine.dims() != skip.dims() {
            fine = fine.slice(skip.dims().map(|length| 0..length));
        }
        self.merge.forward(cat_channels(skip, fine))
    }
}

/// A convolution, an instance norm and a leaky ReLU.
#[derive(Module, Debug)]
struct Block {
    conv: Conv3d,
    norm: InstanceNorm,
}

impl Block {
    fn new(channels: [usize; 2], kernel: [usize; 3], stride: [usize; 3], device: &Device) -> Self {
        let [z, y, x] = kernel.map(|size| size / 2);
        // The norm would take a bias away again.
        let conv = Conv3dConfig::new(channels, kernel)
            .with_stride(stride)
            .with_padding(PaddingConfig3d::Explicit(z, y, x))
            .with_bias(false);
        Self { conv: conv.init(device), norm: InstanceNormConfig::new(channels[1]).init(device) }
    }

    fn forward(&self, input: Tensor<5>) -> Tensor<5> {
        self.norm.forward_leaky_relu(self.conv.forward(input), LEAKY_SLOPE)
    }
}

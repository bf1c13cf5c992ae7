//! A small 3D CNN, and its loss.

use burn::{
    nn::{
        Linear, LinearConfig, PaddingConfig3d,
        conv::{Conv3d, Conv3dConfig},
    },
    prelude::*,
    tensor::activation::relu,
};

use crate::{preset::Preset, tips::Crossings};

/// Offsets are a few voxels, so scaling the output by this keeps the last weights near the others.
const OFFSET_SCALE: f32 = 2.0;

/// Stride-2 convolutions, then two linear layers.
#[derive(Module, Debug)]
pub struct Tracer {
    convolutions: Vec<Conv3d>,
    hidden: Linear,
    offsets: Linear,
}

impl Tracer {
    pub fn new(preset: &Preset, device: &Device) -> Self {
        let (mut channels, mut shape) = (1, preset.crop);
        let mut convolutions = Vec::new();
        for &outputs in preset.channels {
            let config = Conv3dConfig::new([channels, outputs], [3; 3]).with_stride([2; 3]);
            convolutions.push(config.with_padding(PaddingConfig3d::Explicit(1, 1, 1)).init(device));
            (channels, shape) = (outputs, shape.map(|length| length.div_ceil(2)));
        }
        Self {
            convolutions,
            hidden: LinearConfig::new(channels * shape.iter().product::<usize>(), preset.hidden)
                .init(device),
            offsets: LinearConfig::new(preset.hidden, 2 * preset.planes.len()).init(device),
        }
    }

    /// From crops to sideways offsets in voxels, as `[sample, plane, 2]`.
    pub fn forward(&self, crops: Tensor<5>) -> Tensor<3> {
        let features =
            self.convolutions.iter().fold(crops, |features, layer| relu(layer.forward(features)));
        let offsets = self.offsets.forward(relu(self.hidden.forward(features.flatten::<2>(1, 4))));
        let [samples, values] = offsets.dims();
        (offsets * OFFSET_SCALE).reshape([samples, values / 2, 2])
    }
}

/// Smooth L1 on the offsets, averaged over the planes that the fiber crosses.
pub fn loss(predicted: Tensor<3>, crossings: &[Crossings]) -> Tensor<1> {
    let planes = || crossings.iter().flatten();
    let weight = 1.0 / planes().flatten().count().max(1) as f32;
    let tensor = |values: Vec<[f32; 2]>| {
        Tensor::<3>::from_data(
            TensorData::new(values.into_flattened(), predicted.dims()),
            &predicted.device(),
        )
    };
    let truth =
        tensor(planes().map(|offset| offset.unwrap_or_default().as_vec2().into()).collect());
    let weights = tensor(planes().map(|offset| [offset.map_or(0.0, |_| weight); 2]).collect());

    let error = (predicted - truth).abs();
    let quadratic = error.clone().clamp_max(1.0);
    (quadratic.clone() * (error - quadratic * 0.5) * weights).sum()
}

#[cfg(test)]
mod tests {
    use glam::DVec2;

    use super::*;

    #[test]
    fn the_loss_is_smooth_l1_over_crossed_planes_only() {
        let predicted =
            Tensor::<3>::from_data([[[0.5, 3.0], [99.0, 99.0], [1.0, 1.0]]], &Device::flex());
        let crossings = vec![Some(DVec2::ZERO), None, Some(DVec2::ONE)];
        assert_eq!(loss(predicted, &[crossings]).into_scalar::<f32>(), (0.125 + 2.5) / 2.0);
    }
}

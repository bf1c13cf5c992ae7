//! A 3D CNN with heads for offsets and hazards.

use std::array::from_fn;

use anyhow::Result;
use burn::{
    prelude::*,
    tensor::{DType, activation::relu, ops::ConvOptions},
};
use itertools::iproduct;
use voxfeed::{
    Seed,
    nn::{conv3d, linear},
    rand::RngExt,
};

use super::Weights;
use crate::preset::Preset;

const CONVOLUTIONS: usize = 3;
const TAPS: usize = 27;
/// The voxels between the last convolution's cells.
const STRIDE: usize = 1 << CONVOLUTIONS;
/// Features count less the further they lie from the heading: by a Gaussian of so many voxels.
const FOCUS: f64 = 20.0;
/// Adam moves a layer's output in proportion to its inputs, so more than these are scaled down.
const FULL_RATE_INPUTS: f64 = 1024.0;
/// An untrained model predicts about a straight line.
const HEAD_GAIN: f64 = 0.1;
/// Two offsets and a hazard.
const PER_PLANE: usize = 3;

/// Three stride-2 convolutions, a linear layer on each slice across the heading, one on all slices,
/// and the heads. It holds no weights, so one network serves those in training and their average.
pub struct Network {
    pub preset: Preset,
    layers: [Layer; 6],
    focus: Tensor<5>,
    /// `[1, plane, 1]`. Offsets grow with distance, and this keeps the head's weights alike.
    scales: Tensor<3>,
}

#[derive(Clone, Copy)]
struct Layer {
    inputs: usize,
    outputs: usize,
    /// How often it is applied to one crop.
    uses: usize,
    /// Of its first weights.
    deviation: f64,
}

impl Layer {
    fn new(inputs: usize, outputs: usize, uses: usize) -> Self {
        Self { inputs, outputs, uses, deviation: (inputs as f64).sqrt().recip() }
    }
}

pub struct Prediction {
    /// `[sample, plane, 2]`, in voxels. They stay inside the crop.
    pub offsets: Tensor<3>,
    /// `[sample, plane, 1]`: the logit of a first failure at each plane, if there was none before it.
    pub hazards: Tensor<3>,
}

impl Network {
    pub fn new(preset: &Preset, device: &Device) -> Self {
        let cells = |layer: usize| preset.crop.map(|length| length.div_ceil(2 << layer));
        let [first, second, third]: [_; CONVOLUTIONS] = from_fn(|layer| {
            let inputs = layer.checked_sub(1).map_or(1, |before| preset.channels[before]);
            Layer::new(inputs * TAPS, preset.channels[layer], cells(layer).iter().product())
        });

        let ([slices, rows, columns], [_, v, u]) = (cells(CONVOLUTIONS - 1), preset.tip_in_crop());
        let gaussian = |cell: usize, centre: f64| {
            (-0.5 * (((cell * STRIDE) as f64 - centre) / FOCUS).powi(2)).exp()
        };
        let focus = Vec::from_iter(
            iproduct!(0..rows, 0..columns).map(|(j, i)| gaussian(j, v) * gaussian(i, u)),
        );
        let total =
            |power| third.outputs as f64 * focus.iter().map(|it| it.powi(power)).sum::<f64>();
        let gain = (FULL_RATE_INPUTS / total(1)).min(1.0);
        let slice = Layer {
            deviation: (gain * total(2).sqrt()).recip(),
            ..Layer::new(focus.len() * third.outputs, preset.slice_features, slices)
        };
        let hidden = Layer::new(slices * slice.outputs, preset.hidden, 1);
        let mut heads = Layer::new(preset.hidden, PER_PLANE * preset.planes.len(), 1);
        heads.deviation *= HEAD_GAIN;

        let focus = constant(focus.iter().map(|it| it * gain), [1, 1, rows, columns, 1], device);
        let scales = preset.planes.iter().map(|ahead| 1.0 + ahead / 10.0);
        Self {
            preset: preset.clone(),
            layers: [first, second, third, slice, hidden, heads],
            focus: focus.cast(preset.precision),
            scales: constant(scales, [1, preset.planes.len(), 1], device),
        }
    }

    /// The initial weights, which are equal on every device.
    pub fn first_weights(&self, seed: Seed) -> Weights {
        let (mut rng, device) = (seed.rng(), self.scales.device());
        let layer = |(number, &Layer { inputs, outputs, deviation, .. }): (usize, &Layer)| {
            let shape = if number < CONVOLUTIONS { [outputs, inputs] } else { [inputs, outputs] };
            let bound = deviation * 3f64.sqrt();
            let matrix = (0..inputs * outputs).map(|_| rng.random_range(-bound..bound));
            [constant(matrix, shape, &device), Tensor::zeros([1, outputs], &device)]
        };
        Weights(self.layers.iter().enumerate().flat_map(layer).collect())
    }

    pub fn parameters(&self) -> usize {
        self.layers.iter().map(|layer| (layer.inputs + 1) * layer.outputs).sum()
    }

    /// Of the forward pass on one crop, with a multiplication and an addition counted as two.
    pub fn flops(&self) -> usize {
        self.layers.iter().map(|layer| 2 * layer.inputs * layer.outputs * layer.uses).sum()
    }

    /// Weights are `f32`. All layers but the heads work in the preset's precision.
    pub fn forward(&self, weights: &Weights, crops: Tensor<5>) -> Prediction {
        let (samples, precision) = (crops.dims()[0], DType::from(self.preset.precision));
        let layer = |number: usize| from_fn(|at| weights.0[2 * number + at].clone());
        let dense = |number, features: Tensor<2>| {
            let [matrix, biases] = layer(number);
            linear(features, matrix, Some(biases.flatten(0, 1)))
        };

        let mut cells = crops.cast(precision);
        for (number, Layer { inputs, outputs, .. }) in
            self.layers[..CONVOLUTIONS].iter().enumerate()
        {
            let [matrix, biases] = layer(number);
            let kernels = matrix.reshape([*outputs, inputs / TAPS, 3, 3, 3]);
            let options = ConvOptions::new([2; 3], [1; 3], [1; 3], 1);
            cells = relu(conv3d(cells, kernels, Some(biases.flatten(0, 1)), options));
        }
        let [.., slice, hidden, _] = self.layers;
        let cells = cells.permute([0, 2, 3, 4, 1]) * self.focus.clone();
        let slices = relu(dense(CONVOLUTIONS, cells.reshape([samples * slice.uses, slice.inputs])));
        let features = relu(dense(CONVOLUTIONS + 1, slices.reshape([samples, hidden.inputs])));
        // The heads are small, and Burn would spend 20 seconds on tuning their matrix products.
        let [matrix, biases] = layer(CONVOLUTIONS + 2);
        let products = features.cast(DType::F32).unsqueeze_dim::<3>(2) * matrix.unsqueeze();
        let heads = products.sum_dim(1) + biases.unsqueeze();

        let heads = heads.reshape([samples, self.preset.planes.len(), PER_PLANE]);
        let bound = self.preset.tip_in_crop()[1];
        let offsets = (heads.clone().narrow(2, 0, 2) * self.scales.clone() / bound).tanh() * bound;
        Prediction { offsets, hazards: heads.narrow(2, 2, 1) }
    }
}

pub fn constant<const D: usize>(
    values: impl Iterator<Item = f64>,
    shape: [usize; D],
    device: &Device,
) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values.map(|value| value as f32).collect(), shape), device)
}

/// It waits for the device.
pub fn to_host<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    Ok(tensor.cast(DType::F32).try_into_data()?.try_into_vec()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preset::PresetName;

    #[test]
    fn the_full_model_has_the_size_that_the_manual_states() {
        let network = Network::new(&Preset::named(PresetName::Full), &Device::flex());
        let weights = network.first_weights(Seed::new(0));
        let stored: usize = weights.0.iter().map(|it| it.shape().num_elements()).sum();
        assert_eq!([network.parameters(), stored], [4_280_617; 2]);
        assert_eq!(network.flops() / 10_000_000, 447);
    }
}

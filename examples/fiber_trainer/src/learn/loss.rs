//! Smooth L1 on the offsets, and the likelihood of the first failure.

use burn::{prelude::*, tensor::activation::softplus};

use super::model::{Prediction, constant};
use crate::{data::Inputs, neighbours::TOLERANCE, preset::Preset};

pub struct Loss {
    /// `[1, plane, 1]`: the index of each plane's first voxel in a crop.
    plane_starts: Tensor<3>,
    width: f64,
    centre: f64,
}

impl Loss {
    pub fn new(preset: &Preset, device: &Device) -> Self {
        let ([_, height, width], [tip, centre, _]) = (preset.crop, preset.tip_in_crop());
        let starts = preset.planes.iter().map(|ahead| (tip + ahead) * (height * width) as f64);
        let plane_starts = constant(starts, [1, preset.planes.len(), 1], device);
        Self { plane_starts, width: width as f64, centre }
    }

    /// The offsets' and the hazards' terms, each per plane that the fiber crosses.
    ///
    /// A fiber that ends before any failure only says that there was none so far.
    pub fn of(
        &self,
        Prediction { offsets, hazards }: Prediction,
        inputs: &Inputs,
    ) -> [Tensor<1>; 2] {
        let planes = inputs.planes.clone().reshape([offsets.dims()[0], offsets.dims()[1], 3]);
        let (truth, is_valid) = (planes.clone().narrow(2, 0, 2), planes.narrow(2, 2, 1));
        let count = is_valid.clone().sum().clamp_min(1.0);

        let predicted = offsets.clone().without_autodiff();
        let is_astray = (predicted.clone() - truth.clone())
            .square()
            .sum_dim(2)
            .greater_scalar(TOLERANCE.powi(2));
        let fails =
            (is_astray.float() + self.touches(predicted, inputs)).clamp_max(1.0) * is_valid.clone();
        let is_first = (fails.clone().cumsum(1) - fails.clone()).lower_scalar(0.5).float();
        let surprise = (softplus(hazards.clone(), 1.0) - hazards * fails) * is_first;

        let error = (offsets - truth).abs();
        let quadratic = error.clone().clamp_max(1.0);
        let smooth = quadratic.clone() * (error - quadratic * 0.5);
        [smooth, surprise].map(|terms| (terms * is_valid.clone()).sum() / count.clone())
    }

    /// 1 where a prediction lies on a neighbour.
    fn touches(&self, offsets: Tensor<3>, inputs: &Inputs) -> Tensor<3> {
        let voxels = (offsets + self.centre).round();
        let at = self.plane_starts.clone()
            + voxels.clone().narrow(2, 0, 1) * self.width
            + voxels.narrow(2, 1, 1);
        let mask = inputs.neighbours.clone().flatten::<2>(1, 4);
        // A NaN is no index, and a gather checks none.
        let at = at.int().clamp(0, mask.dims()[1] as i32 - 1).flatten::<2>(1, 2);
        mask.gather(1, at).float().unsqueeze_dim(2)
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::DType;
    use voxfeed::burn_device;

    use super::*;
    use crate::{preset::PresetName, testing::device};

    /// Of three planes, with the predictions (0.6, 3), (1, 1) and (0, 0), and hazards of 1.
    fn loss(truth: [[f32; 3]; 3], neighbour: [usize; 3]) -> [f32; 2] {
        let (device, mut preset) = (burn_device(&device()), Preset::named(PresetName::Tiny));
        (preset.crop, preset.tip_index, preset.planes) = ([8, 9, 9], 1, vec![2.0, 4.0, 6.0]);
        let mut mask = vec![0u8; preset.voxels()];
        mask[(neighbour[0] * 9 + neighbour[1]) * 9 + neighbour[2]] = 1;
        let inputs = Inputs {
            crops: Tensor::zeros(preset.shape(1), &device),
            planes: Tensor::from_data([[truth]], &device),
            neighbours: Tensor::from_data(
                TensorData::new(mask, preset.shape(1)),
                (&device, DType::U8),
            ),
        };
        let prediction = Prediction {
            offsets: Tensor::from_data([[[0.6, 3.0], [1.0, 1.0], [0.0, 0.0]]], &device),
            hazards: Tensor::ones([1, 3, 1], &device),
        };
        Loss::new(&preset, &device).of(prediction, &inputs).map(Tensor::into_scalar)
    }

    #[test]
    fn planes_count_up_to_the_first_failure_or_the_fibers_end() {
        let (survives, fails) = (1f32.exp().ln_1p(), (-1f32).exp().ln_1p());
        let (straight, nowhere) = ([0.0, 0.0, 1.0], [0; 3]);
        for (truth, neighbour, expected) in [
            ([straight, [9.0, 9.0, 0.0], [9.0, 9.0, 0.0]], nowhere, [2.68, survives]),
            ([straight; 3], nowhere, [3.68 / 3.0, survives]),
            (
                [straight, [1.0, 6.0, 1.0], straight],
                nowhere,
                [7.18 / 3.0, (survives + fails) / 3.0],
            ),
            ([straight; 3], [3, 5, 7], [3.68 / 3.0, fails / 3.0]),
        ] {
            let found = loss(truth, neighbour);
            assert!(
                (0..2).all(|at| (found[at] - expected[at]).abs() < 1e-5),
                "{found:?}, not {expected:?}"
            );
        }
    }
}

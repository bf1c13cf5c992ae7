//! AdamW with accumulation, clipping and a moving average of the weights.

use std::f64::consts::PI;

use anyhow::{Context, Result};
use burn::{
    optim::{AdamW, AdamWConfig, AdamWState, AdaptiveMomentumState, Optimizer},
    prelude::*,
    tensor::DType,
};
use itertools::izip;
use voxfeed::{ProcessGroup, Seed};

use super::{Network, Weights, loss::Loss, to_host};
use crate::{data::Inputs, preset::Preset};

/// The share of the steps over which the learning rate rises.
const WARM_UP_SHARE: f64 = 0.03;
const WEIGHT_DECAY: f32 = 1e-4;
const HAZARD_WEIGHT: f64 = 0.5;
/// Of all gradients together.
const MAX_GRADIENT_NORM: f64 = 5.0;
const AVERAGE_DECAY: f64 = 0.999;

pub struct Learner {
    pub network: Network,
    pub state: State,
    loss: Loss,
    /// Only Burn's rule is used, since its `ModuleOptimizer` loads a saved state onto the default device.
    adam: AdamW,
}

/// All that changes from step to step.
pub struct State {
    pub step: u32,
    pub weights: Weights,
    pub average: Weights,
    pub moments: [Weights; 2],
}

pub struct Update {
    pub offset_loss: f32,
    pub hazard_loss: f32,
    /// Before clipping.
    pub gradient_norm: f32,
    pub learning_rate: f64,
}

impl Update {
    pub fn loss(&self) -> f32 {
        self.offset_loss + HAZARD_WEIGHT as f32 * self.hazard_loss
    }
}

impl Learner {
    pub fn new(preset: &Preset, seed: Seed, device: &Device) -> Self {
        let network = Network::new(preset, device);
        let weights = network.first_weights(seed);
        let moments = [(); 2].map(|()| weights.zeros_like());
        Self {
            network,
            state: State { step: 0, average: weights.clone(), weights, moments },
            loss: Loss::new(preset, device),
            adam: AdamWConfig::new().with_weight_decay(WEIGHT_DECAY).with_epsilon(1e-8).build(),
        }
    }

    /// One of `steps` steps, on the mean gradient of all ranks' `batches`. It returns once the device
    /// has finished. If a batch or a rank fails, the state stays as it was.
    pub fn step(
        &mut self,
        batches: impl Iterator<Item = Result<Inputs>>,
        steps: u32,
        group: &ProcessGroup,
    ) -> Result<Update> {
        let (mut sums, mut count, mut samples) = (None::<Vec<Tensor<2>>>, 0.0, 0);
        for inputs in batches {
            let inputs = inputs?;
            let terms = self.gradients_and_losses(&inputs)?;
            (count, samples) = (count + 1.0, samples + inputs.crops.dims()[0]);
            sums = Some(match sums {
                Some(sums) => izip!(sums, terms).map(|(a, b)| a + b).collect(),
                None => terms,
            });
        }
        let mut gradients = group.average(sums.context("the loader has ended")?, samples)?;
        let losses = gradients.pop().expect("the losses come last").flatten::<1>(0, 1);

        let all =
            Tensor::cat(gradients.iter().map(|it| it.clone().flatten::<1>(0, 1)).collect(), 0);
        // A GPU adds in an order that varies from run to run, which shows in `f32` but hardly in `f64`.
        let norm = all.cast(DType::F64).square().sum().sqrt().cast(DType::F32) / count;
        // Ranks that rounded it differently even once would drift apart.
        let norm = group.average(vec![norm], 1)?.remove(0);
        let scale = norm.clone().clamp_min(MAX_GRADIENT_NORM).recip() * (MAX_GRADIENT_NORM / count);
        let learning_rate = self.network.preset.learning_rate * schedule(self.state.step, steps);
        self.descend(gradients.into_iter().map(|it| it * scale.clone().unsqueeze()), learning_rate);

        let read = to_host(Tensor::cat(vec![losses / count, norm], 0))?;
        Ok(Update {
            offset_loss: read[0],
            hazard_loss: read[1],
            gradient_norm: read[2],
            learning_rate,
        })
    }

    /// The gradient of each of the weights, and then a row with the two terms of the loss.
    fn gradients_and_losses(&self, inputs: &Inputs) -> Result<Vec<Tensor<2>>> {
        let track = |weights: &Tensor<2>| weights.clone().autodiff().require_grad();
        let tracked = Weights(self.state.weights.0.iter().map(track).collect());
        let prediction = self.network.forward(&tracked, inputs.crops.clone());
        let [offsets, hazards] = self.loss.of(prediction, inputs);
        let mut all = (offsets.clone() + hazards.clone() * HAZARD_WEIGHT).backward();
        let gradients = tracked.0.iter().map(|it| it.grad_remove(&mut all));
        let losses = Tensor::cat(vec![offsets.without_autodiff(), hazards.without_autodiff()], 0);
        let terms: Option<_> = gradients.chain([Some(losses.unsqueeze())]).collect();
        terms.context("a layer has no gradient")
    }

    fn descend(&mut self, gradients: impl Iterator<Item = Tensor<2>>, learning_rate: f64) {
        let State { step, weights, average, moments: [first, second] } = &mut self.state;
        // At first the average follows closely, or it would remember the untrained weights.
        let decay = AVERAGE_DECAY.min((f64::from(*step) + 1.0) / (f64::from(*step) + 10.0));
        for (gradient, weights, average, first, second) in
            izip!(gradients, &mut weights.0, &mut average.0, &mut first.0, &mut second.0)
        {
            let momentum =
                AdaptiveMomentumState::new(*step as usize, first.clone(), second.clone());
            let state = Some(AdamWState::new(momentum));
            let (moved, state) = self.adam.step(learning_rate, weights.clone(), gradient, state);
            let momentum = state.expect("AdamW has a state").momentum;
            *average = average.clone() * decay + moved.clone() * (1.0 - decay);
            (*weights, *first, *second) = (moved, momentum.moment_1, momentum.moment_2);
        }
        *step += 1;
    }
}

/// A linear warm-up, then half a cosine.
fn schedule(done: u32, steps: u32) -> f64 {
    let share = |done: u32| f64::from(done) / f64::from(steps);
    (share(done + 1) / WARM_UP_SHARE).min(1.0) * f64::midpoint(1.0, (PI * share(done)).cos())
}

#[cfg(test)]
mod tests {
    use burn::tensor::Distribution;

    use super::*;
    use crate::preset::PresetName;

    #[test]
    fn two_accumulated_halves_move_the_weights_as_their_whole_does() {
        let (preset, device) = (Preset::named(PresetName::Tiny), Device::flex());
        device.seed(1);
        let offsets = Tensor::random([4, 1, 10, 2], Distribution::Normal(0.0, 3.0), &device);
        let whole = Inputs {
            crops: Tensor::random(preset.shape(4), Distribution::Normal(0.0, 1.0), &device),
            planes: Tensor::cat(vec![offsets, Tensor::ones([4, 1, 10, 1], &device)], 3),
            neighbours: Tensor::zeros(preset.shape(4), (&device, DType::U8)),
        };
        let half = |first| Inputs {
            crops: whole.crops.clone().narrow(0, first, 2),
            planes: whole.planes.clone().narrow(0, first, 2),
            neighbours: whole.neighbours.clone().narrow(0, first, 2),
        };
        let [(one, whole), (other, halves)] =
            [vec![whole.clone()], vec![half(0), half(2)]].map(|batches| {
                let mut learner = Learner::new(&preset, Seed::new(0), &device);
                let update =
                    learner.step(batches.into_iter().map(Ok), 10, &ProcessGroup::alone()).unwrap();
                (update, to_host(learner.state.moments[0].0[0].clone()).unwrap())
            });
        assert!((one.loss() / other.loss() - 1.0).abs() < 1e-5);
        assert!((one.gradient_norm / other.gradient_norm - 1.0).abs() < 1e-4);
        let most = whole.iter().fold(0f32, |most, it| most.max(it.abs()));
        assert!(most > 0.0 && izip!(whole, halves).all(|(a, b)| (a - b).abs() < 1e-4 * most));
    }
}

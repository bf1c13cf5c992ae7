//! The losses and the training loop that the three examples share.

use anyhow::Result;
use burn::{
    optim::{AdamConfig, GradientsParams},
    prelude::*,
    tensor::activation::{log_sigmoid, log_softmax},
};
use voxfeed::prelude::*;

use crate::{Run, unet::UNet};

const LEARNING_RATE: f64 = 2e-2;

impl UNet {
    /// Trains for one epoch, saves the first batch's sheet, and gives the loss of each step.
    pub fn fit(
        &mut self,
        loader: &DataLoader<Batch<Place>>,
        run: &Run,
        loss: impl Fn(&Self, &Batch<Place>) -> Result<Tensor<1>>,
    ) -> Result<Vec<f32>> {
        let (mut optimizer, mut losses) = (AdamConfig::new().init(), Vec::new());
        for (step, batch) in loader.iter().enumerate() {
            let batch = batch?;
            if step == 0 {
                batch.save_sheet(&run.sheet)?;
                println!("the first batch is in {}", run.sheet.display());
            }
            let loss = loss(self, &batch)?;
            let gradients = GradientsParams::from_grads(loss.backward(), self);
            *self = optimizer.step(LEARNING_RATE, self.clone(), gradients);
            losses.push(loss.into_scalar());
            if step % 10 == 0 || step as u64 + 1 == run.steps {
                println!("step {step}: loss {:.3}", losses[step]);
            }
        }
        Ok(losses)
    }
}

/// The cross-entropy of the voxels whose id is a class. Any other id, such as −1, is ignored.
pub fn cross_entropy(logits: Tensor<5>, ids: Tensor<5, Int>) -> Tensor<1> {
    let classes = ids.clone().clamp(0, logits.dims()[1] as i64 - 1);
    let counts = classes.clone().equal(ids).float();
    mean_where(-log_softmax(logits, 1).gather(1, classes), counts)
}

/// The binary cross-entropy of the voxels where `valid` is 1.
pub fn binary_cross_entropy(
    logits: Tensor<5>,
    truth: Tensor<5, Int>,
    valid: Tensor<5, Int>,
) -> Tensor<1> {
    mean_where(-log_sigmoid(logits * (truth.float() * 2.0 - 1.0)), valid.float())
}

fn mean_where(losses: Tensor<5>, counts: Tensor<5>) -> Tensor<1> {
    (losses * counts.clone()).sum() / counts.sum().clamp_min(1.0)
}

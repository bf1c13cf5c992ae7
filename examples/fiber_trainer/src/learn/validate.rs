//! Scores a model on tips that it never trained on.

use std::sync::Arc;

use anyhow::{Result, ensure};
use burn::prelude::*;
use glam::{DVec2, Vec2};

use super::{
    Network, Weights,
    picture::{EXAMPLES, Example},
    to_host,
};
use crate::data::{Inputs, Tips, loader};

pub struct Scores {
    /// The mean sideways distance from the fiber, over all planes that it crosses.
    pub error: f64,
    /// The error of a prediction of zero, which goes straight on.
    pub straight_line_error: f64,
    /// The tips that have a crossing.
    pub tips: usize,
    /// A few of them, evenly spread and not chosen by their error.
    pub examples: Vec<Example>,
}

pub fn run(network: &Network, weights: &Weights, tips: Tips, device: &Device) -> Result<Scores> {
    let loader = loader(&Arc::new(tips)).build(device)?;
    let batches = loader.iter();
    let batches_per_example = batches.batches_left().div_ceil(EXAMPLES);

    let (mut error, mut straight_line_error, mut planes, mut tips) = (0.0, 0.0, 0u32, 0);
    let mut examples = Vec::new();
    for (number, batch) in batches.enumerate() {
        let batch = batch?;
        let crops = Inputs::of(&batch)?.crops;
        let offsets = to_host(network.forward(weights, crops.clone()).offsets)?;
        let offsets: Vec<DVec2> =
            offsets.as_chunks().0.iter().map(|&offset| Vec2::from(offset).into()).collect();

        let truths = || batch.data().iter().map(|targets| &targets.crossings);
        tips += truths().filter(|crossings| crossings.iter().any(Option::is_some)).count();
        for (predicted, truth) in offsets.iter().zip(truths().flatten()) {
            let Some(truth) = truth else { continue };
            error += predicted.distance(*truth);
            straight_line_error += truth.length();
            planes += 1;
        }
        if number % batches_per_example == 0 {
            examples.push(Example {
                crop: to_host(crops.narrow(0, 0, 1))?,
                truth: batch.data()[0].crossings.clone(),
                predicted: offsets[..network.preset.planes.len()].to_vec(),
            });
        }
    }
    ensure!(planes > 0, "no validation fiber crosses a plane ahead of its tip");
    ensure!(
        error.is_finite(),
        "the validation error is {error}; does the volume hold NaN or infinity?"
    );
    let planes = f64::from(planes);
    Ok(Scores {
        error: error / planes,
        straight_line_error: straight_line_error / planes,
        tips,
        examples,
    })
}

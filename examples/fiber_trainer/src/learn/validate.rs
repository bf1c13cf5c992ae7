//! Scores a model on tips that it never trained on.

use std::sync::Arc;

use anyhow::{Result, ensure};
use burn::prelude::*;
use glam::{DVec2, Vec2};
use voxfeed::ProcessGroup;

use super::{
    Network, Weights,
    picture::{EXAMPLES, Example},
    ranks::ensure_same,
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
    /// A few of this rank's tips, evenly spread and not chosen by their error.
    pub examples: Vec<Example>,
}

/// Each rank scores its share of the `tips`, and all get the scores of the whole.
pub fn run(
    network: &Network,
    weights: &Weights,
    tips: Tips,
    group: &ProcessGroup,
    device: &Device,
) -> Result<Scores> {
    let loader = loader(&Arc::new(tips)).shard(group.shard()).build(device)?;
    ensure_same("volumes or fibers to validate on", || loader.state(), group)?;
    let batches = loader.iter();
    let tips_per_example = (batches.progress().1 as usize).div_ceil(EXAMPLES);

    let (mut error, mut straight_line_error, mut planes, mut tips) = (0.0, 0.0, 0.0, 0);
    let (mut examples, mut seen) = (Vec::new(), 0);
    for batch in group.in_step(batches) {
        let Some(batch) = batch? else { continue };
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
            planes += 1.0;
        }
        let predictions = offsets.chunks(network.preset.planes.len());
        for (sample, (truth, predicted)) in truths().zip(predictions).enumerate() {
            if (seen + sample) % tips_per_example == 0 {
                let crop = to_host(crops.clone().narrow(0, sample, 1))?;
                examples.push(Example {
                    crop,
                    truth: truth.clone(),
                    predicted: predicted.to_vec(),
                });
            }
        }
        seen += batch.data().len();
    }
    let [error, straight_line_error, planes, tips] =
        group.sum([error, straight_line_error, planes, tips as f64])?;
    ensure!(planes > 0.0, "no validation fiber crosses a plane ahead of its tip");
    ensure!(
        error.is_finite(),
        "the validation error is {error}; does the volume hold NaN or infinity?"
    );
    Ok(Scores {
        error: error / planes,
        straight_line_error: straight_line_error / planes,
        tips: tips as usize,
        examples,
    })
}

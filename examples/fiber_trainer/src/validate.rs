//! Scores a model on tips that it never trained on.

use anyhow::{Result, ensure};
use burn::prelude::*;
use glam::{DVec2, Vec2};
use voxfeed::prelude::*;

use crate::{
    model::Tracer,
    picture::{EXAMPLES, Example},
    preset::Preset,
    tips::{CROP, Tips},
};

/// A multiple of the batch size, so that a GPU tunes its kernels for one shape only.
pub const VALIDATION_TIPS: u64 = 2560;

pub struct Scores {
    /// The mean sideways distance from the fiber, over all planes that it crosses.
    pub error: f64,
    /// The same for a prediction of zero.
    pub straight_line_error: f64,
    /// The tips that have a crossing.
    pub tips: usize,
    /// A few of them, evenly spread and not chosen by their error.
    pub examples: Vec<Example>,
}

pub fn run(model: &Tracer, tips: Tips, preset: &Preset, device: &Device) -> Result<Scores> {
    let pipeline = Pipeline::new().then(Normalize::z_score());
    let loader = DataLoader::builder(tips)
        .shard(voxfeed::Shard::WHOLE)
        .batch_size(preset.batch_size)
        .pipeline(pipeline)
        .build(device)?;
    let batches = loader.iter();
    let batches_per_example = batches.batches_left().div_ceil(EXAMPLES);

    let (mut error, mut straight_line_error, mut planes, mut tips) = (0.0, 0.0, 0u32, 0);
    let mut examples = Vec::new();
    for (number, batch) in batches.enumerate() {
        let batch = batch?;
        let crops = batch.tensor(CROP)?;
        let offsets: Vec<f32> = model.forward(crops.clone()).try_into_data()?.try_into_vec()?;
        let offsets: Vec<DVec2> =
            offsets.as_chunks().0.iter().map(|&offset| Vec2::from(offset).into()).collect();

        tips +=
            batch.data().iter().filter(|crossings| crossings.iter().any(Option::is_some)).count();
        for (predicted, truth) in offsets.iter().zip(batch.data().iter().flatten()) {
            let Some(truth) = truth else { continue };
            error += predicted.distance(*truth);
            straight_line_error += truth.length();
            planes += 1;
        }
        if number % batches_per_example == 0 {
            let crop = crops.narrow(0, 0, 1).try_into_data()?.try_into_vec()?;
            examples.push(Example {
                crop,
                truth: batch.data()[0].clone(),
                predicted: offsets[..preset.planes.len()].to_vec(),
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

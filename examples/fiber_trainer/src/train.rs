//! The `train` command.

use std::{
    f64::consts::PI,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use burn::{
    optim::{AdamWConfig, GradientsParams},
    prelude::*,
};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use voxfeed::prelude::*;

use crate::{
    model::{self, Tracer},
    picture,
    preset::{Preset, PresetName},
    save::save,
    scan::Split,
    tips::{CROP, Spacing, Tips},
    validate::{self, VALIDATION_TIPS},
};

/// The share of the steps over which the learning rate rises.
const WARM_UP_SHARE: f64 = 0.03;
/// Reading the loss waits for the device, so it is done only this often.
const STEPS_PER_LOSS: u32 = 25;

#[derive(clap::Args)]
pub struct Arguments {
    /// A 3D Zarr array or .npy file. Given several, the last is held out for validation
    #[arg(long = "volume", value_name = "VOLUME", required = true)]
    volumes: Vec<PathBuf>,
    /// The fibers of each --volume, as NML
    #[arg(long, required = true)]
    fibers: Vec<PathBuf>,
    /// The folder for report.json, fibers.png and model.bpk
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    #[arg(long, value_enum, default_value = "tiny")]
    preset: PresetName,
    /// Optimiser steps [default: the preset's]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// Seeds the weights and the training crops. Validation does not depend on it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: String,
}

/// The contents of report.json. Errors are in voxels.
#[derive(Serialize)]
struct Report {
    version: u32,
    val_error: f64,
    straight_line_error: f64,
    val_tips: usize,
    steps: u32,
    steps_per_second: f64,
    data_wait_fraction: f64,
    seed: u64,
    device: String,
}

/// The time of some steps, and the part of it spent waiting for batches.
#[derive(Default)]
struct Pace {
    steps: u32,
    total: Duration,
    waiting: Duration,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { output, seed, .. } = arguments;
    let device: voxfeed::Device = arguments.device.parse()?;
    let preset = Preset::named(arguments.preset);
    let steps = arguments.steps.unwrap_or(preset.steps);
    let split = Split::open(&arguments.volumes, &arguments.fibers)?;
    let training = Tips::new(
        &split.training,
        preset,
        Spacing::Random,
        u64::from(steps) * preset.batch_size as u64,
    )?;
    let validation = Tips::new(&[split.validation], preset, Spacing::Even, VALIDATION_TIPS)?;
    fs::create_dir_all(output).with_context(|| output.display().to_string())?;

    eprintln!("Training on {device} ({})", device.model());
    if device.cuda_index().is_some() {
        eprintln!(
            "The first run on a GPU spends a minute or two tuning kernels; later runs reuse them."
        );
    }
    let tensors = voxfeed::burn_device(&device);
    let (model, pace) = fit(training, &preset, *seed, &tensors.clone().autodiff())?;
    let scores = validate::run(&model, validation, &preset, &tensors)?;

    let report = Report {
        version: 1,
        val_error: scores.error,
        straight_line_error: scores.straight_line_error,
        val_tips: scores.tips,
        steps,
        steps_per_second: f64::from(pace.steps) / pace.total.as_secs_f64(),
        data_wait_fraction: pace.waiting.div_duration_f64(pace.total),
        seed: *seed,
        device: device.to_string(),
    };
    save(&output.join("model.bpk"), &model.into_record().into_bytes()?)?;
    save(&output.join("fibers.png"), &picture::draw(&scores.examples, &preset)?)?;
    save(&output.join("report.json"), &serde_json::to_vec_pretty(&report)?)?;

    println!(
        "validation error     {:.3} voxels, on {} tips of unseen fibers",
        report.val_error, report.val_tips
    );
    println!(
        "straight-line error  {:.3} voxels (ratio {:.2})",
        report.straight_line_error,
        report.val_error / report.straight_line_error
    );
    println!(
        "speed                {:.1} steps/s, {:.1}% of the time waiting for data",
        report.steps_per_second,
        100.0 * report.data_wait_fraction
    );
    println!(
        "picture              {} (true: green, predicted: orange, straight on: blue)",
        output.join("fibers.png").display()
    );
    Ok(())
}

fn fit(tips: Tips, preset: &Preset, seed: u64, device: &Device) -> Result<(Tracer, Pace)> {
    let pipeline =
        Pipeline::new().then(Normalize::z_score()).then(GaussianNoise::new(0.0..0.24).p(0.5));
    let loader = DataLoader::builder(tips)
        .shard(voxfeed::Shard::WHOLE)
        .batch_size(preset.batch_size)
        .seed(seed)
        .pipeline(pipeline)
        .build(device)?;
    device.seed(seed);
    let mut model = Tracer::new(preset, device);
    let mut optimizer = AdamWConfig::new().with_weight_decay(1e-2).init();

    let batches = loader.iter();
    let steps = batches.batches_left() as u32;
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left{msg}")?;
    let progress = ProgressBar::new(steps.into()).with_style(style);
    let mut pace = Pace::default();
    let mut step_start = Instant::now();
    for (step, batch) in (1..).zip(batches) {
        let batch = batch?;
        let crops = batch.tensor(CROP)?;
        pace.waiting += step_start.elapsed();

        let loss = model::loss(model.forward(crops), batch.data());
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(preset.learning_rate * schedule(step, steps), model, gradients);
        if step == 1 || step % STEPS_PER_LOSS == 0 || step == steps {
            let loss: f32 = loss.try_into_scalar()?;
            ensure!(
                loss.is_finite(),
                "the loss is {loss} at step {step}; does a volume hold NaN or infinity?"
            );
            progress.set_message(format!(", loss {loss:.3}"));
        }
        progress.inc(1);

        pace.steps += 1;
        pace.total += step_start.elapsed();
        if step == 1 && steps > 1 {
            // The first step compiles and tunes kernels, and says nothing about the others.
            pace = Pace::default();
            progress.reset_eta();
        }
        step_start = Instant::now();
    }
    progress.finish_and_clear();
    Ok((model.valid(), pace))
}

/// A linear warm-up, then half a cosine. Steps count from 1.
fn schedule(step: u32, steps: u32) -> f64 {
    let done = |step: u32| f64::from(step) / f64::from(steps);
    (done(step) / WARM_UP_SHARE).min(1.0) * f64::midpoint(1.0, (PI * done(step - 1)).cos())
}

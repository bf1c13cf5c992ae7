//! The `train` command.

use std::{
    iter,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use burn::prelude::Device;
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use voxfeed::{ErrorKind, ProcessGroup, Shard, io::full_message};

use super::{
    Checkpoint, Job,
    checkpoint::{Run, Settings},
    picture,
    ranks::{count_equal, ensure_same},
    report::Report,
    start::start,
    validate,
};
use crate::{
    data::{Inputs, Spacing, Tips, loader},
    note,
    preset::PresetName,
    save::{create_folder, save, save_json},
    scan::{Sources, Split},
};

/// What shells report of a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// The folder for the checkpoint, the metrics and the report
    #[arg(long, value_name = "DIR")]
    pub output: PathBuf,
    #[arg(long, value_enum, default_value = "tiny")]
    preset: PresetName,
    #[command(flatten)]
    job: Job,
    /// Optimiser steps [default: the checkpoint's, or the preset's]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub steps: Option<u32>,
    /// Batches of each rank whose gradients make one step
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    accumulate: u32,
    /// Steps between checkpoints
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..))]
    checkpoint_every: u32,
    /// Go on from the checkpoint in --output, if there is one
    #[arg(long)]
    pub resume: bool,
    /// Tips to validate on, rounded up to whole batches
    #[arg(long, value_name = "N", default_value_t = 2560, value_parser = value_parser!(u32).range(1..))]
    val_tips: u32,
    /// How long the ranks of a job wait for one that has not come, or has fallen behind
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    rank_timeout: u32,
}

pub fn run(arguments: &Arguments, device: &voxfeed::Device) -> Result<ExitCode> {
    let (shard, timeout) = (Shard::from_env()?, arguments.rank_timeout);
    if shard.world() > 1 {
        note(format_args!("Waiting up to {timeout} s for all {} ranks.", shard.world()));
    }
    let group = ProcessGroup::builder()
        .folder(&arguments.output)
        .timeout(Duration::from_secs(timeout.into()))
        .join(device)?;
    // The error is printed while the group lives, since a launcher may kill all ranks once one ends.
    Ok(train(arguments, &group, device).unwrap_or_else(|error| {
        let kind = error.downcast_ref().map(voxfeed::Error::kind);
        if kind == Some(ErrorKind::Cancelled) && group.is_interrupted() {
            note("Saved after the last step. Validate with --resume.");
            return ExitCode::from(INTERRUPTED);
        }
        let status = crate::fail(&error);
        group.abort(full_message(&*error));
        status
    }))
}

fn train(
    arguments: &Arguments,
    group: &ProcessGroup,
    device: &voxfeed::Device,
) -> Result<ExitCode> {
    let Arguments { output, job, sources, .. } = arguments;
    let split = Split::new(sources.open()?)?;
    let training = Arc::new(job.tips(&split.training, arguments.preset)?);
    let (preset, compass) = (&training.preset, training.compass());
    let settings = Settings {
        preset: arguments.preset,
        compass,
        batch_size: preset.batch_size,
        accumulate: arguments.accumulate,
        seed: job.seed,
        level: sources.level.filter(|&level| level > 0),
    };
    let steps = arguments.steps.unwrap_or(preset.steps);
    ensure_same("settings", || (&settings, arguments.val_tips), group)?;
    let mut run = Run::new(settings, steps, sources.anchored(), split.training_ids());
    let ranks = group.shard().world();
    run.ranks = ranks;
    // Whole batches, so that a GPU tunes its kernels for one shape only.
    let spacing =
        Spacing::Even(u64::from(arguments.val_tips).next_multiple_of(preset.batch_size as u64));
    let validation = Tips::new(&[split.validation], preset, spacing)?.with_compass(compass);

    let tensors = voxfeed::burn_device(device);
    let mut checkpoint =
        Checkpoint::broadcast(|| start(arguments, run, &tensors), group, &tensors)?;
    if group.is_first() {
        create_folder(output)?;
        let others = if ranks > 1 { format!(", as one of {ranks} ranks") } else { String::new() };
        eprintln!("Training on {device} ({}){others}", device.model());
        crate::warn_of_tuning(device);
    }
    let resumed_at = checkpoint.metrics.steps();
    fit(&mut checkpoint, &training, arguments, group, &tensors)?;

    let Checkpoint { run, learner, metrics } = &checkpoint;
    if metrics.steps() < run.steps {
        note(format_args!(
            "Saved after step {} of {}. Go on with --resume.",
            metrics.steps(),
            run.steps
        ));
        return Ok(ExitCode::from(INTERRUPTED));
    }
    let (network, weights) = (&learner.network, &learner.state.average);
    let scores = validate::run(network, weights, validation, group, &tensors)?;
    let ranks_with_equal_weights = count_equal([&learner.state.weights, weights], group)?;
    if !group.is_first() {
        return Ok(ExitCode::SUCCESS);
    }
    // A program's first step compiles and tunes kernels, and says nothing about the others.
    let (steps_per_second, data_wait_fraction) =
        metrics.pace((resumed_at + 1).min(run.steps - 1) as usize);
    let report = Report {
        version: 1,
        val_error: scores.error,
        straight_line_error: scores.straight_line_error,
        val_tips: scores.tips,
        steps: run.steps,
        ranks,
        ranks_with_equal_weights,
        steps_per_second,
        data_wait_fraction,
        parameters: network.parameters(),
        flops_per_crop: network.flops(),
        seed: job.seed,
        device: device.to_string(),
    };
    save(&output.join("model.bpk"), &weights.to_bytes()?)?;
    save(&output.join("fibers.png"), &picture::draw(&scores.examples, preset)?)?;
    save_json(&output.join("report.json"), &report)?;
    report.print(output);
    Ok(ExitCode::SUCCESS)
}

/// Trains to the last step, or until it is interrupted. Either way the checkpoint is up to date.
fn fit(
    checkpoint: &mut Checkpoint,
    tips: &Arc<Tips>,
    arguments: &Arguments,
    group: &ProcessGroup,
    device: &Device,
) -> Result<()> {
    let (steps, Settings { seed, accumulate, .. }) =
        (checkpoint.run.steps, checkpoint.run.settings.clone());
    let loader = loader(tips).shard(group.shard()).seed(seed);
    let loader = loader.resume(checkpoint.run.loader.clone()).build(device)?;
    ensure_same("volumes or fibers to train on", || loader.state(), group)?;
    // The tips never end and none is skipped, so all ranks have a batch for every step.
    let mut batches = loader.iter();
    group.catch_signals();
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left{msg}")?;
    let first = checkpoint.metrics.steps() + 1;
    let progress =
        if group.is_first() { ProgressBar::new(steps.into()) } else { ProgressBar::hidden() };
    let progress = progress.with_style(style).with_position((first - 1).into());

    // The checkpoint comes last: a run that is resumed from it may have no step left to save at.
    let save_progress = |checkpoint: &Checkpoint| {
        if !group.is_first() {
            return Ok(());
        }
        let metrics = checkpoint.metrics.save(&arguments.output);
        checkpoint.save(&arguments.output).and(metrics)
    };

    for step in first..=steps {
        let (started, mut waited) = (Instant::now(), Duration::ZERO);
        let timed = iter::from_fn(|| {
            let asked = Instant::now();
            let inputs = batches.next().map(|batch| Inputs::of(&batch?));
            waited += asked.elapsed();
            inputs
        });
        let update = checkpoint.learner.step(timed.take(accumulate as usize), steps, group);
        // A batch or a rank that fails leaves the weights as they were, so no step need be lost.
        if let Err(error) = &update
            && error.is::<voxfeed::Error>()
            && step > first
        {
            save_progress(checkpoint).with_context(|| format!("{error}, and then"))?;
        }
        let update = update?;
        ensure!(
            (update.loss() + update.gradient_norm).is_finite(),
            "the loss is {} at step {step}; does a volume hold NaN or infinity?",
            update.loss()
        );
        checkpoint.metrics.push(&update, started.elapsed(), waited);
        progress.set_message(format!(", loss {:.3}", update.loss()));
        progress.inc(1);
        if step == first {
            progress.reset_eta();
        }

        let stops = group.is_interrupted();
        checkpoint.run.loader = Some(loader.state());
        if stops || step % arguments.checkpoint_every == 0 || step == steps {
            save_progress(checkpoint)?;
        }
        if stops {
            break;
        }
    }
    progress.finish_and_clear();
    Ok(())
}

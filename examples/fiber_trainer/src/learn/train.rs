//! The `train` command.

use std::{
    fs, iter,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use burn::prelude::Device;
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use signal_hook::flag;

use super::{
    Checkpoint, Job,
    checkpoint::{FILE_NAME, Run, Settings},
    picture, validate,
};
use crate::{
    data::{Inputs, Spacing, Tips, loader},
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
    output: PathBuf,
    #[arg(long, value_enum, default_value = "tiny")]
    preset: PresetName,
    #[command(flatten)]
    job: Job,
    /// Optimiser steps [default: the checkpoint's, or the preset's]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// Batches whose gradients make one step
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    accumulate: u32,
    /// Steps between checkpoints
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..))]
    checkpoint_every: u32,
    /// Go on from the checkpoint in --output, if there is one
    #[arg(long)]
    resume: bool,
    /// Tips to validate on, rounded up to whole batches
    #[arg(long, value_name = "N", default_value_t = 2560, value_parser = value_parser!(u32).range(1..))]
    val_tips: u32,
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
    parameters: usize,
    flops_per_crop: usize,
    seed: u64,
    device: String,
}

pub fn run(arguments: &Arguments, device: &voxfeed::Device) -> Result<ExitCode> {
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
    let run = Run::new(settings, steps, sources.anchored(), split.training_ids());
    // Whole batches, so that a GPU tunes its kernels for one shape only.
    let spacing =
        Spacing::Even(u64::from(arguments.val_tips).next_multiple_of(preset.batch_size as u64));
    let validation = Tips::new(&[split.validation], preset, spacing)?.with_compass(compass);

    let tensors = voxfeed::burn_device(device);
    let mut checkpoint = start(arguments, run, &tensors)?;
    create_folder(output)?;
    eprintln!("Training on {device} ({})", device.model());
    crate::warn_of_tuning(device);
    let resumed_at = checkpoint.metrics.steps();
    fit(&mut checkpoint, &training, arguments, &tensors)?;

    let Checkpoint { run, learner, metrics } = &checkpoint;
    if metrics.steps() < run.steps {
        eprintln!("Saved after step {} of {}. Go on with --resume.", metrics.steps(), run.steps);
        return Ok(ExitCode::from(INTERRUPTED));
    }
    let (network, weights) = (&learner.network, &learner.state.average);
    let scores = validate::run(network, weights, validation, &tensors)?;
    // A program's first step compiles and tunes kernels, and says nothing about the others.
    let (steps_per_second, data_wait_fraction) =
        metrics.pace((resumed_at + 1).min(run.steps - 1) as usize);
    let report = Report {
        version: 1,
        val_error: scores.error,
        straight_line_error: scores.straight_line_error,
        val_tips: scores.tips,
        steps: run.steps,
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

/// The saved run if it is to be resumed, or else a new one.
fn start(arguments: &Arguments, run: Run, device: &Device) -> Result<Checkpoint> {
    let path = arguments.output.join(FILE_NAME);
    if !path.exists() {
        if arguments.resume {
            eprintln!("There is no {} yet, so this is the first step.", path.display());
        }
        return Ok(Checkpoint::new(run, device));
    }
    let mut saved = Checkpoint::load(&path, device)?;
    let (done, path) = (saved.metrics.steps(), path.display());
    if !arguments.resume {
        ensure!(
            done >= saved.run.steps,
            "{path} is at step {done} of {}; go on with --resume, or remove it",
            saved.run.steps
        );
        set_aside(&arguments.output)?;
        return Ok(Checkpoint::new(run, device));
    }
    let [theirs, ours] = [&saved.run, &run].map(|run| serde_json::json!(run.settings));
    if let Some((name, value)) =
        theirs.as_object().into_iter().flatten().find(|(name, value)| ours[name] != **value)
    {
        let name = if name == "compass" { "heading" } else { name };
        bail!("cannot resume: {path} was saved with another --{}: {value}", name.replace('_', "-"));
    }
    saved.run.steps = arguments.steps.unwrap_or(saved.run.steps);
    saved.run.sources = run.sources;
    ensure!(
        done <= saved.run.steps,
        "cannot resume: {path} is at step {done}, which is past --steps"
    );
    eprintln!("Resuming after step {done}.");
    Ok(saved)
}

/// Moves a finished run's files out of a new one's way.
fn set_aside(folder: &Path) -> Result<()> {
    let previous = folder.join("previous");
    eprintln!("The finished run in {} moves to {}.", folder.display(), previous.display());
    create_folder(&previous)?;
    for name in [
        "model.bpk",
        "report.json",
        "fibers.png",
        "eval.json",
        "metrics.csv",
        "loss.svg",
        FILE_NAME,
    ] {
        let (from, to) = (folder.join(name), previous.join(name));
        let failure = || to.display().to_string();
        if from.exists() {
            fs::rename(&from, &to).with_context(failure)?;
        } else if to.exists() {
            // It belongs to a still earlier run.
            fs::remove_file(&to).with_context(failure)?;
        }
    }
    Ok(())
}

/// Trains to the last step, or until it is interrupted. Either way the checkpoint is up to date.
fn fit(
    checkpoint: &mut Checkpoint,
    tips: &Arc<Tips>,
    arguments: &Arguments,
    device: &Device,
) -> Result<()> {
    let (steps, Settings { seed, accumulate, .. }) =
        (checkpoint.run.steps, checkpoint.run.settings.clone());
    let loader = loader(tips).seed(seed).resume(checkpoint.run.loader.clone()).build(device)?;
    let mut batches = loader.iter();
    let is_interrupted = catch_signals()?;
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left{msg}")?;
    let first = checkpoint.metrics.steps() + 1;
    let progress =
        ProgressBar::new(steps.into()).with_style(style).with_position((first - 1).into());

    // The checkpoint comes last: a run that is resumed from it may have no step left to save at.
    let save_progress = |checkpoint: &Checkpoint| {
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
        let update = checkpoint.learner.step(timed.take(accumulate as usize), steps);
        // A batch that fails leaves the weights as they were, so no step need be lost.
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

        let stops = is_interrupted.load(Ordering::Relaxed);
        checkpoint.run.loader = Some(loader.state());
        if stops || step % arguments.checkpoint_every == 0 || step == steps {
            save_progress(checkpoint)?;
        }
        if stops {
            break;
        }
    }
    progress.finish_and_clear();
    // Nothing is left to save, so a signal may now end the program.
    is_interrupted.store(true, Ordering::Relaxed);
    Ok(())
}

/// The first signal sets the flag. Once that has been set for a moment, a signal ends the program.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    /// `timeout` signals a process and then its group, which counts as one signal.
    const ECHO: Duration = Duration::from_millis(100);

    let (is_set, kills) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    for signal in voxfeed::io::stop_signals() {
        flag::register_conditional_default(signal, Arc::clone(&kills))
            .and_then(|_| flag::register(signal, Arc::clone(&is_set)))
            .context("cannot catch Ctrl-C")?;
    }
    let first = Arc::clone(&is_set);
    thread::spawn(move || {
        while !first.load(Ordering::Relaxed) {
            thread::sleep(ECHO);
        }
        thread::sleep(ECHO);
        kills.store(true, Ordering::Relaxed);
    });
    Ok(is_set)
}

impl Report {
    fn print(&self, output: &Path) {
        let Self { val_error, straight_line_error, val_tips, steps_per_second, .. } = self;
        let (ratio, wait) = (val_error / straight_line_error, 100.0 * self.data_wait_fraction);
        println!(
            "validation error     {val_error:.3} voxels, on {val_tips} tips of unseen fibers\n\
             straight-line error  {straight_line_error:.3} voxels (ratio {ratio:.2})\n\
             speed                {steps_per_second:.1} steps/s, {wait:.1}% of the time waiting for data\n\
             picture              {} (true: green, predicted: orange, straight on: blue)",
            output.join("fibers.png").display()
        );
    }
}

//! What `train` makes of the files that it finds in its output folder.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use burn::prelude::Device;

use super::{
    Checkpoint,
    checkpoint::{FILE_NAME, Run},
    train::Arguments,
};
use crate::save::create_folder;

/// The saved run if it is to be resumed, or else a new one.
pub fn start(arguments: &Arguments, run: Run, device: &Device) -> Result<Checkpoint> {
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
    // Another number of ranks may come with the --accumulate that keeps a step as large as it was.
    let [before, now] = [&saved.run, &run].map(Run::batches_per_step);
    if before == now {
        saved.run.settings.accumulate = run.settings.accumulate;
    }
    let [theirs, ours] = [&saved.run, &run].map(|run| serde_json::json!(run.settings));
    if let Some((name, value)) =
        theirs.as_object().into_iter().flatten().find(|(name, value)| ours[name] != **value)
    {
        ensure!(
            name != "accumulate",
            "cannot resume: {path} was saved with another --accumulate: {value}. Keep that, or keep the \
             ranks times --accumulate at {before}"
        );
        let name = if name == "compass" { "heading" } else { name };
        bail!("cannot resume: {path} was saved with another --{}: {value}", name.replace('_', "-"));
    }
    saved.run.steps = arguments.steps.unwrap_or(saved.run.steps);
    ensure!(
        done <= saved.run.steps,
        "cannot resume: {path} is at step {done}, which is past --steps"
    );
    eprintln!("Resuming after step {done}.");
    if before != now {
        eprintln!("The batches in a step change from {before} to {now}, with the number of ranks.");
    }
    (saved.run.ranks, saved.run.sources) = (run.ranks, run.sources);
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

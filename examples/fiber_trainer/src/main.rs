//! Trains a network to follow papyrus fibers through CT, on voxfeed's public API alone.
//!
//! The network sees a crop around the tip of a trace, in the frame of its heading, and predicts
//! where that same fiber crosses each of some planes ahead.

mod annotation;
mod bench;
mod canvas;
mod compass;
mod data;
mod eigen;
mod fiber;
mod frame;
mod learn;
mod neighbours;
mod phantom;
mod preset;
mod save;
mod scan;
#[cfg(test)]
mod testing;
mod tracer;

use std::{fmt::Display, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use voxfeed::{Device, Shard, distributed::local_device, io::full_message};

/// Trains a network to follow papyrus fibers through CT
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// auto, cpu, cuda or cuda:N. Without an N, the ranks of a machine take its GPUs in turn
    #[arg(long, global = true, default_value = "auto")]
    device: String,
}

#[derive(Subcommand)]
enum Command {
    /// Write a synthetic scroll and its true fibers
    Phantom(phantom::Arguments),
    /// Train, and validate on the last of several volumes or on every fifth fiber of one
    Train(learn::train::Arguments),
    /// Follow fibers from seed points, and write them as NML and as a picture
    Trace(tracer::trace::Arguments),
    /// Measure how far held-out fibers are followed, beside two baselines
    Eval(tracer::eval::Arguments),
    /// Time training behind a conventional loader and behind voxfeed
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    voxfeed::keep_compiled_kernels();
    let arguments = Arguments::parse();
    run(&arguments).unwrap_or_else(|error| fail(&error))
}

fn fail(error: &anyhow::Error) -> ExitCode {
    // In one write, so that the lines of several ranks do not mix.
    let line = format!("error: {}\n", full_message(&**error));
    eprint!("{line}");
    ExitCode::FAILURE
}

fn run(Arguments { command, device: name }: &Arguments) -> Result<ExitCode> {
    let device = match name.parse::<Device>()? {
        gpu if gpu.cuda_index().is_some() && !name.contains(':') => local_device()?,
        named => named,
    };
    match command {
        Command::Phantom(arguments) => phantom::run(arguments, &device)?,
        Command::Train(arguments) => return learn::train::run(arguments, &device),
        Command::Trace(arguments) => tracer::trace::run(arguments, &device)?,
        Command::Eval(arguments) => tracer::eval::run(arguments, &device)?,
        Command::Bench(arguments) => bench::run(arguments, &device)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Tells the user something. Of several ranks, only the first does.
fn note(text: impl Display) {
    if Shard::from_env().is_ok_and(|shard| shard.rank() == 0) {
        eprintln!("{text}");
    }
}

fn warn_of_tuning(device: &Device) {
    if device.cuda_index().is_some() {
        eprintln!(
            "The first run on a GPU prepares kernels, for seconds in bf16 and minutes in f32. Later runs reuse them."
        );
    }
}

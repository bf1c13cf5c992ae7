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

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use voxfeed::{Device, io::full_message};

/// Trains a network to follow papyrus fibers through CT
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// auto, cpu, cuda or cuda:N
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
    run(&arguments).unwrap_or_else(|error| {
        eprintln!("error: {}", full_message(&*error));
        ExitCode::FAILURE
    })
}

fn run(Arguments { command, device }: &Arguments) -> Result<ExitCode> {
    let device: Device = device.parse()?;
    match command {
        Command::Phantom(arguments) => phantom::run(arguments, &device)?,
        Command::Train(arguments) => return learn::train::run(arguments, &device),
        Command::Trace(arguments) => tracer::trace::run(arguments, &device)?,
        Command::Eval(arguments) => tracer::eval::run(arguments, &device)?,
        Command::Bench(arguments) => bench::run(arguments, &device)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn warn_of_tuning(device: &Device) {
    if device.cuda_index().is_some() {
        eprintln!(
            "The first run on a GPU prepares kernels, for seconds in bf16 and minutes in f32. Later runs reuse them."
        );
    }
}

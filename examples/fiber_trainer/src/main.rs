//! Trains a network to follow papyrus fibers through CT, on voxfeed's public API alone.
//!
//! The network sees a crop around the tip of a trace, in the frame of its heading, and predicts
//! where that same fiber crosses each of some planes ahead.

mod fiber;
mod frame;
mod model;
mod nml;
mod phantom;
mod picture;
mod preset;
mod save;
mod scan;
mod tips;
mod train;
mod validate;

use std::process::ExitCode;

use clap::Parser;
use voxfeed::cubecl::config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig};

/// Trains a network to follow papyrus fibers through CT
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Train on annotated volumes, and validate on fibers that training never saw
    Train(train::Arguments),
    /// Write a synthetic scroll and its true fibers
    Phantom(phantom::Arguments),
}

fn main() -> ExitCode {
    let command = Command::parse();
    keep_tuned_kernels();
    let outcome = match command {
        Command::Train(arguments) => train::run(&arguments),
        Command::Phantom(arguments) => phantom::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Burn tunes for a minute or more on a GPU. The user's cache folder saves that on the next start.
fn keep_tuned_kernels() {
    let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
    config.compilation.cache = true;
    if matches!(config.environment.path, CacheConfig::Target) {
        config.environment.path = CacheConfig::Global;
    }
    CubeClRuntimeConfig::set(config);
}

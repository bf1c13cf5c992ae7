//! `voxfeed convert`: an array as sharded OME-Zarr with a pyramid.

use std::path::PathBuf;

use anyhow::Result;
use voxfeed_ops::{Conversion, Device};

use crate::{arguments::Input, job::Job};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// What to write: .zarr for a pyramid, or .npy, .tif, .nii, .nii.gz or .png for its first level
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The voxels are ids: shrink them by the mode, not the mean [default: if IN's metadata says
    /// so]
    #[arg(long)]
    labels: bool,
    /// The number of levels to write [default: until one is a single chunk]
    #[arg(long, value_name = "N")]
    levels: Option<usize>,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let volume = arguments.input.open()?;
    Job::run(|job| {
        let is_labels = arguments.labels || volume.info().is_labels;
        let mut conversion =
            Conversion::new(&volume).labels(is_labels).progress(|done| job.report(done));
        if let Some(levels) = arguments.levels {
            conversion = conversion.levels(levels);
        }
        if let Some(device) = &device {
            conversion = conversion.device(device);
        }
        Ok(conversion.write(&arguments.output)?)
    })
}

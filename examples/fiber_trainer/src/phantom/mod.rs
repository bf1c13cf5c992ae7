//! The `phantom` command: a synthetic scroll of bent sheets, each woven of two layers of fibers.

mod render;
mod weave;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use voxfeed::{
    DataType, Device, Seed,
    io::{Axes, Block, Writer},
};

use self::weave::Weave;
use crate::{nml, save::save};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for scroll.zarr and fibers.nml
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Voxels along each axis
    #[arg(long, default_value_t = 192, value_parser = clap::value_parser!(u16).range(48..=1024))]
    size: u16,
    /// Seeds the bends and the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { output, .. } = arguments;
    let device: Device = arguments.device.parse()?;
    let (size, seed) = (usize::from(arguments.size), Seed::new(arguments.seed));
    fs::create_dir_all(output).with_context(|| output.display().to_string())?;

    let weave = Weave::new(size, &mut seed.child(0).rng());
    let scan = render::render(&weave, seed.child(1), &device)?;
    let shape = [1, size, size, size];
    let mut writer = Writer::create(output.join("scroll.zarr"), Axes::Zyx, shape, DataType::U8)?;
    writer.write(Block::new([0; 4], shape), &scan.download()?)?;
    writer.finish()?;

    let curves = weave.curves();
    let mut annotation = Vec::new();
    nml::write(&mut annotation, &curves)?;
    save(&output.join("fibers.nml"), &annotation)?;
    println!(
        "Wrote a phantom of {size}³ voxels and {} fibers to {}",
        curves.len(),
        output.display()
    );
    Ok(())
}

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use voxfeed_io::{Block, Writer};
use voxfeed_ops::{
    Device, Role, Seed,
    pipeline::{Pipeline, Plan},
    sampler::Values,
};

use crate::{input::Input, job::Job, load::load_whole};

#[derive(clap::Args)]
pub struct Arguments {
    /// The steps, in TOML
    #[arg(value_name = "RECIPE.toml")]
    recipe: PathBuf,
    #[command(flatten)]
    input: Input,
    /// What to write: .npy, .zarr or .tif, and with --labels also .png
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Fixes all that is drawn
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// IN holds ids: keep their type, and never blend them
    #[arg(long)]
    labels: bool,
    /// Print the plan, which holds all that was drawn, as TOML
    #[arg(long)]
    plan: bool,
    /// RECIPE.toml is such a plan: use its draws
    #[arg(long, conflicts_with = "seed")]
    replay: bool,
    /// List the launches on standard error
    #[arg(long)]
    explain: bool,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let Arguments { recipe, input, output, seed, .. } = arguments;
    let plan = if arguments.replay {
        let read = || anyhow::Ok(Plan::from_toml(&fs::read_to_string(recipe)?)?);
        read().with_context(|| recipe.display().to_string())?
    } else {
        Pipeline::load(recipe)?.plan(&[Seed::new(*seed)])?
    };
    let (role, values) =
        if arguments.labels { (Role::Label, Values::Stored) } else { (Role::Image, Values::Float) };
    let volume = input.open()?;
    Job::run(|job| {
        let image = load_whole(&volume, values, device)?;
        if arguments.explain {
            let program = plan.compile_for(&image, role)?;
            program.launches().iter().for_each(|launch| eprintln!("{launch}"));
        }
        job.check(0.4)?;

        let image = plan.apply_to(image, role)?;
        let [_, shape @ ..] = image.array().shape();
        let stored = volume.info().data_type;
        let data_type = if arguments.labels { stored } else { image.data_type() };
        let mut writer = Writer::derived(output, &volume, shape, data_type)?;
        writer.write(Block::new([0; 4], shape), &image.download()?)?;
        job.check(1.0)?;
        Ok(writer.finish()?)
    })?;
    if arguments.plan {
        write!(io::stdout(), "{}", plan.to_toml())?;
    }
    Ok(())
}

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use voxfeed_io::{Block, Volume, Writer};
use voxfeed_ops::{
    Crop, Device, Image, Interpolation, Role, Seed,
    pipeline::{Pipeline, Plan},
    sampler::{Sampler, Values},
};

use crate::{input::Input, job::Job};

const DEVICE_CACHE_BYTES: usize = 128 << 20;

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
        let [_, lengths @ ..] = volume.info().shape;
        let image = sample_middle(&volume, lengths, 1, values, device)?;
        let program = plan.compile_for(&image, role)?;
        if arguments.explain {
            program.launches().iter().for_each(|launch| eprintln!("{launch}"));
        }
        ensure!(job.report(0.4).is_continue(), "interrupted");

        let image = plan.apply_to(image, role)?;
        let [_, shape @ ..] = image.array().shape();
        let stored = volume.info().data_type;
        let data_type = if arguments.labels { stored } else { image.data_type() };
        let mut writer = Writer::derived(output, &volume, shape, data_type)?;
        writer.write(Block::new([0; 4], shape), &image.download()?)?;
        ensure!(job.report(1.0).is_continue(), "interrupted");
        Ok(writer.finish()?)
    })?;
    if arguments.plan {
        write!(io::stdout(), "{}", plan.to_toml())?;
    }
    Ok(())
}

/// A batch of `copies` of the box of ZYX `lengths` in the middle of `volume`.
pub fn sample_middle(
    volume: &Volume,
    lengths: [usize; 3],
    copies: usize,
    values: Values,
    device: Option<Device>,
) -> Result<Image> {
    let [z, y, x] =
        [0, 1, 2].map(|axis| (volume.info().shape[1 + axis] - lengths[axis]) as i64 / 2);
    let crop = match volume.info().axes.spatial_rank() {
        2 => Crop::aligned(volume, [y, x], [lengths[1], lengths[2]]),
        _ => Crop::aligned(volume, [z, y, x], lengths),
    };
    let crops = vec![crop.interpolation(Interpolation::Nearest); copies];
    let device = device.map_or_else(Device::best, Ok)?;
    Ok(Sampler::with_cache(&device, DEVICE_CACHE_BYTES)?.sample(&crops, values)?)
}

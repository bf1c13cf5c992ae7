//! `voxfeed apply`: a recipe or a saved plan on one array.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use voxfeed_loader::{Apply, Shard};
use voxfeed_ops::{
    Device, Seed,
    pipeline::{Pipeline, Plan},
};

use crate::{
    arguments::{InputWithNodata, List},
    job::Job,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The steps, in TOML
    #[arg(value_name = "RECIPE.toml")]
    recipe: PathBuf,
    #[command(flatten)]
    input: InputWithNodata,
    /// What to write: .npy, .zarr, .tif, .nii or .nii.gz, and for masks and labels also .png. A .zarr may lie in a bucket
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Fixes all that is drawn
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// IN holds ids: keep their type, and never blend them
    #[arg(long)]
    labels: bool,
    /// Let the steps obey `on` and `into`, with IN as `image`, and write the array of this name
    #[arg(long, value_name = "NAME")]
    result: Option<String>,
    /// Print the plan, which holds all that was drawn, as TOML
    #[arg(long)]
    plan: bool,
    /// RECIPE.toml is such a plan: use its draws
    #[arg(long, conflicts_with = "seed")]
    replay: bool,
    /// List the launches on standard error
    #[arg(long)]
    explain: bool,
    /// Work in tiles of at most this shape [default: chosen for a large array]
    #[arg(long, value_name = "Z,Y,X", allow_hyphen_values = true)]
    tile: Option<List<usize>>,
    /// This process's number among those that share the tiles, from 0 [default: from torchrun, MPI or Slurm, or else 0]
    #[arg(long, value_name = "R", requires = "world")]
    rank: Option<u32>,
    /// The number of processes
    #[arg(long, value_name = "W", requires = "rank")]
    world: Option<u32>,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let Arguments { recipe, input, output, seed, .. } = arguments;
    let plan = if arguments.replay {
        Plan::load(recipe)?
    } else {
        Pipeline::load(recipe)?.plan(&[Seed::new(*seed)])?
    };
    let given = arguments.rank.zip(arguments.world);
    let shard = given.map(|(rank, world)| Shard::new(rank, world)).transpose()?;
    let volume = input.open()?;
    Job::run(|job| {
        let mut apply = Apply::new(&volume, &plan)
            .labels(arguments.labels)
            .remote(input.credentials())
            .progress(|done| job.report(done));
        apply = arguments.result.iter().fold(apply, Apply::result);
        apply = arguments.tile.as_deref().into_iter().fold(apply, Apply::tile);
        apply = shard.into_iter().fold(apply, Apply::shard);
        apply = device.iter().fold(apply, Apply::device);
        if arguments.explain {
            apply = apply.explain(|launch| eprintln!("{launch}"));
        }
        Ok(apply.write(output).map(drop)?)
    })?;
    if arguments.plan {
        write!(io::stdout(), "{}", plan.to_toml())?;
    }
    Ok(())
}

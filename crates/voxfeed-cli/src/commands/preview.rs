//! A contact sheet: a column for the input and for each draw, and a row for each middle slice.

use std::{
    array::from_fn,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use voxfeed_io::Writer;
use voxfeed_ops::{Device, Role, Seed, Sheet, pipeline::Pipeline, sampler::Values};

use crate::{
    arguments::{InputWithNodata, List},
    load::load_middle,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The steps, in TOML
    #[arg(value_name = "RECIPE.toml")]
    recipe: PathBuf,
    #[command(flatten)]
    input: InputWithNodata,
    /// The picture to write
    #[arg(short, long, value_name = "SHEET.png")]
    output: PathBuf,
    /// The number of random draws
    #[arg(long, default_value_t = 5, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=32))]
    draws: u8,
    /// The seed of the first draw. The next has the next seed, as for `apply`
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The box in the middle of IN that is shown [default: at most 128³, or 384²]
    #[arg(long, value_name = "Z,Y,X")]
    shape: Option<List<usize>>,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let Arguments { recipe, input, output, draws, seed, shape } = arguments;
    let seeds = Vec::from_iter((0..*draws).map(|draw| Seed::new(seed.wrapping_add(draw.into()))));
    let plan = Pipeline::load(recipe)?.plan(&seeds)?;
    let volume = input.open()?;
    Writer::check_apart(output, &volume)?;
    let (rank, [_, whole @ ..]) = (volume.info().axes.spatial_rank(), volume.info().shape);
    let mut most = [if rank == 2 { 384 } else { 128 }; 3];
    if let Some(shape) = shape {
        ensure!(shape.len() == rank, "--shape needs {rank} numbers, not {}", shape.len());
        most[3 - rank..].copy_from_slice(shape);
    }
    let lengths: [usize; 3] = from_fn(|axis| most[axis].min(whole[axis]));
    ensure!(!lengths.contains(&0), "a box of {:?} has nothing to show", &lengths[3 - rank..]);

    let before = load_middle(&volume, lengths, 1, Values::Float, device.clone())?;
    let copies = load_middle(&volume, lengths, seeds.len(), plan.values_for(&volume), device)?;
    let after = plan.apply_to(copies, Role::Image)?;
    Sheet::comparing([&before, &after])?.save(output)?;
    Ok(write!(io::stdout(), "{plan}")?)
}

//! `voxfeed apply`: a recipe or a saved plan on one array.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use voxfeed_io::{Block, Writer};
use voxfeed_ops::{
    Arrays, Device, Role, Seed,
    pipeline::{Pipeline, Plan},
    sampler::Values,
};

use crate::{
    arguments::InputWithNodata,
    job::Job,
    load::{image_values, load_whole},
};

const INPUT: &str = "image";

#[derive(clap::Args)]
pub struct Arguments {
    /// The steps, in TOML
    #[arg(value_name = "RECIPE.toml")]
    recipe: PathBuf,
    #[command(flatten)]
    input: InputWithNodata,
    /// What to write: .npy, .zarr, .tif, .nii or .nii.gz, and for masks and labels also .png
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
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let Arguments { recipe, input, output, seed, .. } = arguments;
    let plan = if arguments.replay {
        Plan::load(recipe)?
    } else {
        Pipeline::load(recipe)?.plan(&[Seed::new(*seed)])?
    };
    let volume = input.open()?;
    let (volume, role, values) = if arguments.labels {
        volume.info().scaling.map(|_| volume.info().check_holds_ids()).transpose()?;
        (volume.with_mask_as_nodata(), Role::Label, Values::Stored)
    } else {
        (&volume, Role::Image, image_values(&volume, &plan))
    };
    Job::run(|job| {
        let image = load_whole(volume, values, device)?.track_placement();
        let stored = image.data_type();
        let program = match arguments.result {
            Some(_) => plan.compile(&Arrays::default().with(INPUT, role, image.clone()))?,
            None => plan.compile_for(&image, role)?,
        };
        if arguments.explain {
            program.launches().iter().for_each(|launch| eprintln!("{launch}"));
        }
        job.check(0.4)?;

        let (results, result) =
            (program.run([image])?, arguments.result.as_deref().unwrap_or(INPUT));
        let names = Vec::from_iter(results.iter().map(|(name, ..)| name.to_owned()));
        let (_, role, image) = results
            .into_iter()
            .find(|(name, ..)| name == result)
            .with_context(|| format!("the recipe gives no array `{result}`, only {names:?}"))?;
        let [_, shape @ ..] = image.array().shape();
        // On the device, `bool` is `uint8`.
        let is_kept = role == Role::Label && image.data_type() == stored;
        let data_type = if is_kept { volume.info().data_type } else { image.data_type() };
        let mut writer = match role {
            Role::List => Writer::for_table(output, volume, [shape[2], shape[3]], data_type)?,
            _ => {
                let create =
                    if is_kept && arguments.labels { Writer::derived } else { Writer::computed };
                let writer =
                    create(output, volume, shape, data_type)?.of_labels(role == Role::Label);
                image
                    .placement()
                    .into_iter()
                    .fold(writer, |writer, frame| writer.placed(Some(frame)))
            }
        };
        writer.write(Block::new([0; 4], shape), &image.into_bytes()?)?;
        job.check(1.0)?;
        Ok(writer.finish()?)
    })?;
    if arguments.plan {
        write!(io::stdout(), "{}", plan.to_toml())?;
    }
    Ok(())
}

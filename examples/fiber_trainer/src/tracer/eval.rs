//! The `eval` command.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::value_parser;
use indicatif::ProgressIterator;
use itertools::iproduct;
use serde::Serialize;
use voxfeed::{Device, Sampler, burn_device};

use super::{
    Guide,
    guides::{AlongGrain, Learned, Straight},
    judge::{Score, Trial},
    trace::Model,
};
use crate::{
    compass::Compass,
    learn::Checkpoint,
    save::{create_folder, save_json},
    scan::{Scan, Sources, Split},
};

/// The scales of the tensor that are tried.
const SIGMAS: [f64; 3] = [0.5, 1.0, 2.0];
const RHOS: [f64; 4] = [1.5, 2.5, 4.0, 6.0];
/// They are tried on this share of `--seeds`.
const TUNING_SHARE: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "Without --volume and --fibers, it takes those of the training run.")]
pub struct Arguments {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    sources: Sources,
    /// The folder for eval.json [default: the checkpoint's]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The most seed points
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = value_parser!(u32).range(1..))]
    seeds: u32,
}

/// The contents of eval.json.
#[derive(Serialize)]
struct Report {
    version: u32,
    seeds: usize,
    /// What a perfect tracer would score.
    mean_length_available: f64,
    network: Score,
    network_never_stopping: Score,
    straight: Score,
    tensor: Score,
    /// The best of `tuning`.
    tensor_scales: Compass,
    /// Each compass with its mean length on the training fibers.
    tuning: Vec<(Compass, f64)>,
    /// The network's mean length over the better baseline's.
    ratio: f64,
}

pub fn run(arguments: &Arguments, device: &Device) -> Result<()> {
    let Arguments { model, sources, .. } = arguments;
    let checkpoint = Checkpoint::load(&model.checkpoint, &burn_device(device))?;
    let sources = if sources.is_empty() { &checkpoint.run.sources } else { sources };
    let level = arguments.sources.level.or(checkpoint.run.settings.level);
    let split = Split::new(Sources { level, ..sources.clone() }.open()?)?;
    split.check_unseen(&checkpoint.run.trained_on)?;
    let output = arguments.output.clone().unwrap_or_else(|| model.folder());
    create_folder(&output)?;

    let Scan { volume, fibers } = &split.validation;
    let is_same = |scan: &&Scan| scan.volume.id() == volume.id();
    let bystanders = split.training.iter().find(is_same).map_or(&[][..], |scan| &scan.fibers);
    let trial = Trial::new(volume, fibers, bystanders, arguments.seeds as usize);
    let seeds = trial.lengths().len();
    ensure!(
        seeds > 0,
        "{}: no held-out fiber runs through it for long enough",
        volume.info().location
    );

    let sampler = &mut Sampler::new(device)?;
    let tuning = tune(&split.training, (arguments.seeds as usize).div_ceil(TUNING_SHARE), sampler)?;
    let (compass, _) =
        *tuning.iter().max_by(|a, b| a.1.total_cmp(&b.1)).expect("scales were tried");
    let score =
        |guide: &mut dyn Guide, max_hazard| anyhow::Ok(Score::of(&trial.run(guide, max_hazard)?));
    let (straight, tensor) =
        (score(&mut Straight, 1.0)?, score(&mut AlongGrain { compass, sampler }, 1.0)?);
    crate::warn_of_tuning(device);
    let learned = &mut Learned { checkpoint: &checkpoint, sampler, device: burn_device(device) };
    let network = score(learned, model.max_hazard)?;

    let report = Report {
        version: 1,
        seeds,
        mean_length_available: trial.lengths().sum::<f64>() / seeds as f64,
        ratio: network.mean_length / straight.mean_length.max(tensor.mean_length),
        network,
        network_never_stopping: score(learned, 1.0)?,
        straight,
        tensor,
        tensor_scales: compass,
        tuning,
    };
    save_json(&output.join("eval.json"), &report)?;
    report.print();
    Ok(())
}

/// How far each pair of scales follows the training fibers.
fn tune(scans: &[Scan], seeds: usize, sampler: &mut Sampler) -> Result<Vec<(Compass, f64)>> {
    eprintln!("Tuning the structure tensor's scales on the training fibers");
    let trial =
        |scan: &Scan| Trial::new(&scan.volume, &scan.fibers, &[], seeds.div_ceil(scans.len()));
    let trials = Vec::from_iter(scans.iter().map(trial));
    ensure!(
        trials.iter().any(|trial| trial.lengths().len() > 0),
        "no training fiber is long enough to tune the baseline on"
    );
    let compasses =
        Vec::from_iter(iproduct!(SIGMAS, RHOS).map(|(sigma, rho)| Compass::Tubes { sigma, rho }));
    let try_out = |compass| {
        let mut outcomes = Vec::new();
        for trial in &trials {
            outcomes.extend(trial.run(&mut AlongGrain { compass, sampler }, 1.0)?);
        }
        Ok((compass, Score::of(&outcomes).mean_length))
    };
    compasses.into_iter().progress().map(try_out).collect()
}

impl Report {
    fn print(&self) {
        let Self { seeds, mean_length_available, ratio, .. } = self;
        println!(
            "{seeds} seeds on held-out fibers, with {mean_length_available:.1} voxels ahead on average"
        );
        println!(
            "{:<24}{:>8}{:>9}{:>9}{:>9}{:>9}",
            "", "length", "jumped", "strayed", "stopped", "arrived"
        );
        for (name, score) in [
            ("network", &self.network),
            ("network, never stopping", &self.network_never_stopping),
            ("straight on", &self.straight),
            ("structure tensor", &self.tensor),
        ] {
            let shares =
                [score.jump_share, score.stray_share, score.stop_share, score.arrival_share];
            let shares = shares.map(|share| format!("{:>8.1}%", 100.0 * share)).concat();
            println!("{name:<24}{:>8.1}{shares}", score.mean_length);
        }
        println!("The network runs {ratio:.2} times as far as the better baseline.");
    }
}

//! The `eval` command.

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use indicatif::ProgressIterator;
use itertools::{Itertools, iproduct};
use serde::Serialize;
use voxfeed::{Device, Sampler, Volume, burn_device};

use super::{
    Guide,
    guides::{AlongGrain, Learned, Straight},
    judge::{Score, Trial},
    trace::Model,
};
use crate::{
    compass::Compass,
    fiber::Fiber,
    learn::Checkpoint,
    save::{create_folder, save_json},
    scan::{Scan, Sources},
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
    let level = sources.level.or(checkpoint.run.settings.level);
    let open = |sources: &Sources| {
        anyhow::Ok(sort_out(
            Sources { level, ..sources.clone() }.open()?,
            &checkpoint.run.trained_on,
        ))
    };
    let volumes = open(if sources.is_empty() { &checkpoint.run.sources } else { sources })?;
    let trials = Trials::new(
        volumes.iter().map(|it| (&it.volume, &it.unseen, &it.seen)),
        arguments.seeds as usize,
    );
    let seeds = trials.lengths().count();
    ensure!(seeds > 0, "no fiber that training never saw runs through its volume for long enough");
    let output = arguments.output.clone().unwrap_or_else(|| model.folder());
    create_folder(&output)?;

    let has_training = volumes.iter().any(|volume| !volume.seen.is_empty());
    let training = if has_training {
        volumes
    } else {
        open(&checkpoint.run.sources)
            .context("the baseline is tuned on the run's training fibers")?
    };
    let sampler = &mut Sampler::new(device)?;
    let tuning = tune(&training, (arguments.seeds as usize).div_ceil(TUNING_SHARE), sampler)?;
    let (compass, _) =
        *tuning.iter().max_by(|a, b| a.1.total_cmp(&b.1)).expect("scales were tried");
    let straight = trials.score(&mut Straight, 1.0)?;
    let tensor = trials.score(&mut AlongGrain { compass, sampler }, 1.0)?;
    crate::warn_of_tuning(device);
    let learned = &mut Learned { checkpoint: &checkpoint, sampler, device: burn_device(device) };
    let network = trials.score(learned, model.max_hazard)?;

    let report = Report {
        version: 1,
        seeds,
        mean_length_available: trials.lengths().sum::<f64>() / seeds as f64,
        ratio: network.mean_length / straight.mean_length.max(tensor.mean_length),
        network,
        network_never_stopping: trials.score(learned, 1.0)?,
        straight,
        tensor,
        tensor_scales: compass,
        tuning,
    };
    save_json(&output.join("eval.json"), &report)?;
    report.print();
    Ok(())
}

/// A volume's fibers, by whether training saw them.
struct Sorted {
    volume: Volume,
    seen: Vec<Fiber>,
    unseen: Vec<Fiber>,
}

fn sort_out(scans: Vec<Scan>, trained_on: &[u64]) -> Vec<Sorted> {
    let trained_on: HashSet<_> = trained_on.iter().collect();
    let sort = |(volume, fibers): (&Volume, Vec<Fiber>)| {
        let (seen, unseen) = fibers.into_iter().partition(|fiber| trained_on.contains(&fiber.id));
        Sorted { volume: volume.clone(), seen, unseen }
    };
    let fibers_of = |volume: &Volume| {
        let scans = scans.iter().filter(|scan| scan.volume.id() == volume.id());
        scans.flat_map(|scan| scan.fibers.iter().cloned()).collect()
    };
    let volumes = scans.iter().map(|scan| &scan.volume).unique_by(|volume| volume.id());
    volumes.map(|volume| (volume, fibers_of(volume))).map(sort).collect()
}

/// Seeds in several volumes.
struct Trials(Vec<Trial>);

impl Trials {
    /// Each volume comes with the fibers that get seeds, and those that only stand by.
    fn new<'a>(
        volumes: impl Iterator<Item = (&'a Volume, &'a Vec<Fiber>, &'a Vec<Fiber>)>,
        seeds: usize,
    ) -> Self {
        let volumes = volumes.filter(|(_, fibers, _)| !fibers.is_empty()).collect_vec();
        let share = |number: usize| (seeds + number) / volumes.len();
        let trial = |(number, &(volume, fibers, others)): (usize, &(_, &Vec<_>, &Vec<_>))| {
            Trial::new(volume, fibers, others, share(number))
        };
        Self(volumes.iter().enumerate().map(trial).collect())
    }

    fn lengths(&self) -> impl Iterator<Item = f64> {
        self.0.iter().flat_map(Trial::lengths)
    }

    fn score(&self, guide: &mut dyn Guide, max_hazard: f64) -> Result<Score> {
        let outcomes = self.0.iter().map(|trial| trial.run(guide, max_hazard)).flatten_ok();
        Ok(Score::of(&outcomes.collect::<Result<Vec<_>>>()?))
    }
}

/// How far each pair of scales follows the training fibers.
fn tune(volumes: &[Sorted], seeds: usize, sampler: &mut Sampler) -> Result<Vec<(Compass, f64)>> {
    eprintln!("Tuning the structure tensor's scales on the training fibers");
    let trials = Trials::new(volumes.iter().map(|it| (&it.volume, &it.seen, &it.unseen)), seeds);
    ensure!(
        trials.lengths().count() > 0,
        "no training fiber is long enough to tune the baseline on"
    );
    let compasses =
        iproduct!(SIGMAS, RHOS).map(|(sigma, rho)| Compass::Tubes { sigma, rho }).collect_vec();
    let try_out = |compass| {
        Ok((compass, trials.score(&mut AlongGrain { compass, sampler }, 1.0)?.mean_length))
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

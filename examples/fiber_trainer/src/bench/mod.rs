//! The `bench` command: one model behind three input pipelines.

mod conventional;
mod ours;
mod report;

use std::{
    iter,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};
use itertools::Itertools;
use voxfeed::{Device, Seed, Volume, burn_device};

use self::{
    conventional::Conventional,
    report::{Report, Span},
};
use crate::{
    data::{Inputs, Tips, loader},
    fiber::Fiber,
    learn::{Job, Learner},
    phantom::Phantom,
    preset::PresetName,
    save::create_folder,
    scan::{Scan, Sources},
};

/// One fiber in so many is annotated, which is about as dense as in the real cubes.
const ANNOTATE_EVERY: usize = 9;
/// A quarter of the default phantom, so that bricks keep having to be read, as from a whole scroll.
const DEVICE_CACHE_BYTES: usize = 2 << 30;
/// voxfeed on the CPU is timed alone for at most so many batches.
const CPU_BATCHES: usize = 40;
/// Each of Burn's workers makes whole batches. It is timed alone for at most so many from each.
const ROUNDS: usize = 2;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Pipeline {
    /// voxfeed on the GPU
    Cuda,
    /// Burn's loader over zarrs and host code
    Conventional,
    /// voxfeed on the CPU
    Cpu,
}

#[derive(clap::Args)]
#[command(
    after_help = "Without --volume and --fibers, it writes a phantom into --output, and keeps it for later runs."
)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// The folder for bench.json and timeline.json
    #[arg(long, value_name = "DIR", default_value = "runs/bench")]
    output: PathBuf,
    #[arg(long, value_enum, default_value = "full")]
    preset: PresetName,
    #[command(flatten)]
    job: Job,
    /// Timed updates
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..=1_000_000))]
    steps: u32,
    /// Updates before those
    #[arg(long, value_name = "STEPS", default_value_t = 20)]
    warm_up: u16,
    /// The phantom's voxels along each axis. The default takes 8 GiB
    #[arg(long, value_name = "VOXELS", default_value_t = 2048, value_parser = value_parser!(u16).range(48..=2560))]
    phantom_size: u16,
    /// Without a GPU, cuda is left out
    #[arg(long, value_enum, value_delimiter = ',', default_value = "cuda,conventional,cpu")]
    pipelines: Vec<Pipeline>,
    /// The conventional loader's workers [default: the best of a half, one and two for each core]
    #[arg(long, value_parser = value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// Time no model
    #[arg(long)]
    loaders_only: bool,
}

struct Bench<'a> {
    arguments: &'a Arguments,
    device: &'a Device,
    tips: Arc<Tips>,
    span: Span,
    report: Report,
}

pub fn run(arguments: &Arguments, device: &Device) -> Result<()> {
    let Arguments { output, sources, .. } = arguments;
    let scans = if sources.is_empty() {
        vec![phantom(output, arguments.phantom_size.into(), device)?]
    } else {
        sources.open()?
    };
    let tips = Arc::new(arguments.job.tips(&scans, arguments.preset)?);
    create_folder(output)?;
    let span = Span { warm_up: arguments.warm_up.into(), timed: arguments.steps as usize };
    let report = Report::new(output, &tips, device);
    let mut bench = Bench { arguments, device, tips, span, report };

    if !arguments.loaders_only {
        crate::warn_of_tuning(device);
        let first = loader(&bench.tips).build(&burn_device(device))?.iter().next();
        let inputs = Inputs::of(&first.context("the loader has ended")??)?;
        bench.train("model alone", iter::repeat_with(|| Ok(inputs.clone())))?;
    }
    for pipeline in &arguments.pipelines {
        match pipeline {
            Pipeline::Cuda if device.cuda_index().is_none() => {
                eprintln!("There is no GPU, so cuda is left out.")
            }
            Pipeline::Cuda => bench.voxfeed("voxfeed on CUDA", device, span)?,
            Pipeline::Cpu => {
                let alone = Span {
                    timed: span.timed.min(CPU_BATCHES),
                    warm_up: span.warm_up.min(CPU_BATCHES / 4),
                };
                bench.voxfeed("voxfeed on the CPU", &Device::cpu()?, alone)?;
            }
            Pipeline::Conventional => match Conventional::open(&bench.tips, arguments.job.seed) {
                Ok(conventional) => bench.conventional(&Arc::new(conventional))?,
                Err(cause) => eprintln!("The conventional pipeline is left out: {cause:#}"),
            },
        }
    }
    ensure!(!bench.report.is_empty(), "nothing was left to time");
    Ok(())
}

impl Bench<'_> {
    fn train(&mut self, name: &str, batches: impl Iterator<Item = Result<Inputs>>) -> Result<()> {
        if self.arguments.loaders_only {
            return Ok(());
        }
        let seed = Seed::new(self.arguments.job.seed);
        let mut learner = Learner::new(&self.tips.preset, seed, &burn_device(self.device));
        let steps = self.span.batches() as u32;
        let alone = voxfeed::ProcessGroup::alone();
        let step = |inputs| learner.step(iter::once(Ok(inputs)), steps, &alone).map(drop);
        self.report.time(name, self.span, batches, step).map(drop)
    }

    fn voxfeed(&mut self, name: &str, kernels: &Device, alone: Span) -> Result<()> {
        let (seed, model) = (self.arguments.job.seed, self.device);
        let loader = loader(&self.tips).seed(seed).device_cache_bytes(DEVICE_CACHE_BYTES);
        let loader = loader.build(&burn_device(kernels))?;
        ours::with_batches(&loader, kernels, model, |batches| {
            self.report.time(&format!("{name}, alone"), alone, batches, |_| Ok(()))
        })?;
        self.report.explain(&loader.statistics())?;
        ours::with_batches(&loader, kernels, model, |batches| {
            self.train(&format!("{name}, training"), batches)
        })
    }

    fn conventional(&mut self, conventional: &Arc<Conventional>) -> Result<()> {
        conventional.check_against_voxfeed(self.device)?;
        let (cores, device) =
            (thread::available_parallelism().map_or(1, NonZero::get), burn_device(self.device));
        let choices = self
            .arguments
            .workers
            .map_or(vec![cores.div_ceil(2), cores, 2 * cores], |it| vec![it.into()]);
        let mut best = (0.0, 1);
        for workers in choices.into_iter().dedup() {
            let span = Span {
                warm_up: workers,
                timed: self.span.timed.div_ceil(workers).min(ROUNDS) * workers,
            };
            let loader = conventional.loader(workers, span.batches(), &device);
            let name = format!("conventional, {workers} workers, alone");
            let rate =
                self.report.time(&name, span, loader.iter().map(|it| Ok(it?)), |_| Ok(()))?;
            best = if rate > best.0 { (rate, workers) } else { best };
        }
        if self.arguments.loaders_only {
            return Ok(());
        }
        let (_, workers) = best;
        // Enough that every worker is busy to the end, as in a long run.
        let loader =
            conventional.loader(workers, self.span.batches().next_multiple_of(workers), &device);
        let mut batches = loader.iter().map(|inputs| Ok(inputs?));
        self.train(&format!("conventional, {workers} workers, training"), &mut batches)?;
        // The workers must not run on into the next measurement.
        batches.try_for_each(|inputs| inputs.map(drop))
    }
}

fn phantom(folder: &Path, size: usize, device: &Device) -> Result<Scan> {
    let (path, phantom) = (folder.join(format!("phantom-{size}.zarr")), Phantom::new(size, 0));
    if !path.exists() {
        eprintln!(
            "Writing {:.2} GiB to {}",
            size.pow(3) as f64 / f64::from(1 << 30),
            path.display()
        );
        create_folder(folder)?;
        phantom.write(&path, device)?;
    }
    let fibers = phantom.fibers(ANNOTATE_EVERY).iter().map(|line| Fiber::from_line(line)).collect();
    Ok(Scan { volume: Volume::open(path)?, fibers })
}

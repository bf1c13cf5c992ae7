//! `voxfeed feed`: the loader over random crops, without a model.

mod batch_files;
mod host_array;
mod sampling;
mod state_file;

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use voxfeed_io::Writer;
use voxfeed_loader::{
    DeviceBatch, Engine, Loader, Options, Shard,
    datasets::{Collection, Place},
};
use voxfeed_ops::{Arrays, Device, Sheet, pipeline::Pipeline};
use xxhash_rust::xxh3::Xxh3;

use self::{
    batch_files::BatchFiles, host_array::HostArray, sampling::Sampling, state_file::StateFile,
};
use crate::{
    arguments::{Cases, parse_size},
    job::Job,
};

const IMAGE: &str = Collection::IMAGE;
/// The arrays that flags add to a batch.
const OPTIONAL: [&str; 3] = [Collection::LABEL, Collection::MASK, "image.valid"];
/// The most work that `kill -9` makes a resumed run repeat.
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// In a shorter run, batches that were prefetched beside the first would flatter the rate.
const LONG_RUN_BATCHES: u64 = 64;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cases: Cases,
    /// Write each batch as DIR/000000.image.npy, DIR/000000.label.npy and so on
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Add the mask `image.valid`, which is 0 where a voxel is missing
    #[arg(long)]
    valid_masks: bool,
    /// Draw the run's first batch as a picture, with its labels over its images
    #[arg(long, value_name = "FILE.png")]
    sheet: Option<PathBuf>,
    /// Samples per batch
    #[arg(long, value_name = "B", default_value_t = 8)]
    batch: usize,
    /// The root of all randomness
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Transform each batch by this recipe
    #[arg(long, value_name = "FILE.toml")]
    recipe: Option<PathBuf>,
    /// This process's number, from 0 [default: from torchrun, MPI or Slurm, or else 0]
    #[arg(long, value_name = "R", requires = "world")]
    rank: Option<u32>,
    /// The number of processes
    #[arg(long, value_name = "W", requires = "rank")]
    world: Option<u32>,
    /// Resume from this file if it exists, and save to it
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Stop after this many batches of this run
    #[arg(long, value_name = "BATCHES")]
    stop_after: Option<usize>,
    /// Print only each sample's index and a hash of its voxels on stdout
    #[arg(long)]
    digest: bool,
    /// Leave out up to this many samples that fail
    #[arg(long, value_name = "SAMPLES", default_value_t = 0)]
    skip_failures: u64,
    /// Threads that read and decode [default: the cores, less a quarter beside a GPU]
    #[arg(long, help_heading = "Budgets")]
    workers: Option<usize>,
    /// Batches being sampled or ready [default: 4]
    #[arg(long, value_name = "BATCHES", help_heading = "Budgets")]
    prefetch: Option<usize>,
    /// The most that those batches take [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Budgets")]
    prefetch_size: Option<u64>,
    /// For bricks on the device [default: as needed, up to a sixteenth of a GPU's memory, or 1GiB on the CPU]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Budgets")]
    device_cache_size: Option<u64>,
    /// For decoded chunks in host memory [default: as needed, up to a quarter of this rank's share of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Budgets")]
    host_cache_size: Option<u64>,
    #[command(flatten)]
    sampling: Sampling,
}

impl Arguments {
    fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        (options.batch_size, options.seed) = (self.batch, self.seed);
        options.skip_failures = self.skip_failures;
        options.workers = self.workers;
        // A sheet marks missing voxels by these masks.
        options.valid_masks = self.valid_masks || self.sheet.is_some();
        options.prefetch = self.prefetch.unwrap_or(options.prefetch);
        let bytes = |size: Option<u64>| size.map(|size| size as usize);
        options.prefetch_bytes = bytes(self.prefetch_size).unwrap_or(options.prefetch_bytes);
        options.device_cache_bytes = bytes(self.device_cache_size);
        options.host_cache_bytes = bytes(self.host_cache_size);
        Ok(options)
    }
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let given = arguments.rank.zip(arguments.world);
    let shard = given.map_or_else(Shard::from_env, |(rank, world)| Shard::new(rank, world))?;
    let file = arguments
        .state
        .as_ref()
        .map(|path| StateFile::new(path, shard, arguments.batch))
        .transpose()?;
    let mut options = arguments.options()?;
    options.shard = Some(shard);
    options.resume = file.as_ref().map(StateFile::load).transpose()?.flatten();
    let pipeline = arguments.recipe.as_ref().map(Pipeline::load).transpose()?.unwrap_or_default();
    let is_resumed = options.resume.as_ref().is_some_and(|state| state.cursor() > 0);
    let cases = arguments.cases.open()?;
    let is_read = |name: &&str| cases[0].volumes_of(name).next().is_some();
    let digested =
        Vec::from_iter([IMAGE, Collection::LABEL, Collection::MASK].into_iter().filter(is_read));
    if let Some(sheet) = &arguments.sheet {
        let mut inputs =
            cases.iter().flat_map(|case| digested.iter().flat_map(|name| case.volumes_of(name)));
        inputs.try_for_each(|input| Writer::check_apart(sheet, input))?;
    }
    let feed = arguments.sampling.of(cases)?;
    let engine = Arc::new(Engine::new(&device.map_or_else(Device::best, Ok)?, &options)?);
    let loader = Loader::new(feed(engine, pipeline)?, options)?;

    let save = || file.iter().try_for_each(|file| file.save(loader.state()));
    // A path that cannot be written is found before the work, not after it.
    save()?;
    if loader.next_epoch() > 0 {
        eprintln!("The saved run is complete.");
        return Ok(());
    }
    let files = arguments
        .output
        .as_ref()
        .map(|folder| BatchFiles::create(folder, &OPTIONAL, is_resumed))
        .transpose()?;
    Job::run(|job| consume(&loader, arguments, files.as_ref(), &digested, job, save))
}

fn consume(
    loader: &Loader<DeviceBatch<Place>>,
    arguments: &Arguments,
    files: Option<&BatchFiles>,
    digested: &[&str],
    job: &Job,
    save: impl Fn() -> Result<()>,
) -> Result<()> {
    let (mut epoch, started) = (loader.iter(), Instant::now());
    let (mut warm, mut voxels) = (None, 0usize);
    let mut saved = started;
    let mut sheet = arguments.sheet.as_ref();
    for _ in 0..arguments.stop_after.unwrap_or(usize::MAX) {
        let Some(batch) = epoch.next() else { break };
        // What was delivered before a failure is not delivered again.
        let batch = batch.or_else(|error| save().and(Err(error.into())))?;
        voxels = batch.arrays.get(IMAGE).map_or(0, |image| image.shape()[1..].iter().product());
        let masks_for_sheet = masks_of_floats(&batch.arrays);
        if let Some(path) = sheet.take() {
            Sheet::of(&batch.arrays)?.save(path)?;
        }
        let is_wanted =
            |name: &str| arguments.valid_masks || !masks_for_sheet.contains(&name.into());
        let is_needed = |name: &str| {
            files.is_some() && is_wanted(name) || arguments.digest && digested.contains(&name)
        };
        let arrays = HostArray::download(batch.arrays, is_needed)?;
        if let Some(files) = files {
            files.write(batch.indices[0] / arguments.batch as u64, &arrays)?;
        }
        if arguments.digest {
            print_digests(&batch.indices, &arrays, digested)?;
        }
        warm.get_or_insert((Instant::now(), batch.indices.len() as u64));
        if saved.elapsed() > SAVE_EVERY {
            save()?;
            saved = Instant::now();
        }
        let (done, all) = epoch.progress();
        if job.report(done as f64 / all as f64).is_break() {
            break;
        }
    }
    let (ended, statistics) = (Instant::now(), loader.statistics());
    save()?;

    // The first batch compiles kernels, so a long run's rate leaves it out.
    let (since, uncounted) =
        warm.filter(|_| statistics.batches >= LONG_RUN_BATCHES).unwrap_or((started, 0));
    let rate = (statistics.samples - uncounted) as f64 / (ended - since).as_secs_f64();
    let report =
        format!("{rate:.1} samples/s, {:.1} Mvox/s\n{statistics}\n", rate * voxels as f64 / 1e6);
    if !arguments.digest {
        io::stdout().write_all(report.as_bytes())?;
    }
    Ok(())
}

/// The names that the loader gives to the masks of valid voxels.
fn masks_of_floats(arrays: &Arrays) -> Vec<String> {
    let floats = arrays.iter().filter(|(.., image)| image.data_type().is_float());
    floats.map(|(name, ..)| format!("{name}.valid")).collect()
}

/// Prints each sample's index, and a hash of its voxels in the arrays of these `names`.
fn print_digests(indices: &[u64], arrays: &[HostArray], names: &[&str]) -> Result<()> {
    let mut hashes = vec![Xxh3::new(); indices.len()];
    for name in names {
        let array = arrays.iter().find(|array| array.name == *name);
        let bytes = &array.with_context(|| format!("the batch has no {name}"))?.bytes;
        let samples = bytes.chunks((bytes.len() / hashes.len()).max(1));
        hashes.iter_mut().zip(samples).for_each(|(hash, sample)| hash.update(sample));
    }
    let line = |(index, hash): (_, Xxh3)| format!("{index} {:016x}\n", hash.digest());
    // In one write, so that the lines of several ranks do not tear each other.
    let lines: String = indices.iter().zip(hashes).map(line).collect();
    Ok(io::stdout().write_all(lines.as_bytes())?)
}

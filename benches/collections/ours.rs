//! voxfeed, timed as benches/peers/ct_collection/timing.py times the peers.

use std::{
    collections::HashSet,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use voxfeed::{
    Device, burn_device,
    datasets::{Collection, Intensities},
    prelude::*,
};

use crate::{
    process::ask_copy,
    scans::Scans,
    workload::{Outcome, Workload},
};

const LIMIT: Duration = Duration::from_secs(180);
/// An epoch that no run finishes.
const ENDLESS: u64 = 1 << 40;
/// The most rounds that are thrown away while the device's cache still fills.
const MAX_SETTLING_ROUNDS: usize = 15;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Caches {
    Default,
    /// They hold the collection, as far as a quarter of a GPU's memory does.
    Large,
}

#[derive(Deserialize, Serialize)]
pub struct Task {
    scans: Scans,
    workload: Workload,
    caches: Caches,
}

/// Times a new process, which keeps its class indices in `indices` and may find some there.
pub fn run(scans: &Scans, workload: &Workload, caches: Caches, indices: &Path) -> Result<Outcome> {
    let task = Task { scans: scans.clone(), workload: workload.clone(), caches };
    ask_copy(&task, [("VOXFEED_CACHE_DIR", indices)], LIMIT)
}

/// A folder with the class index of every case, as an earlier run would have left it.
pub fn index_all(scans: &Scans, workload: &Workload) -> Result<TempDir> {
    println!("first an untimed run, which builds the indices:");
    let folder = TempDir::new()?;
    let workload = Workload { foreground: 1.0, side: 1, batch: 16, rounds: 0, ..workload.clone() };
    let indexed = run(scans, &workload, Caches::Large, folder.path())?.warm_cases;
    ensure!(indexed == scans.count, "only {indexed} cases were indexed in time");
    Ok(folder)
}

pub fn work(Task { scans, workload, caches }: Task) -> Result<Outcome> {
    let device: Device = workload.device.parse()?;
    let tensors = burn_device(&device);
    tensors.sync()?;

    let start = Instant::now();
    let loader = loader(scans.open()?, &workload, caches, &device)?;
    let mut batches = loader.iter();
    let mut next = || -> Result<Batch<Place>> {
        let batch = batches.next().context("the epoch has ended")??;
        let (image, label) = (batch.tensor::<5>("image")?, batch.labels::<5>("label")?);
        let shape = [workload.batch, 1, workload.side, workload.side, workload.side];
        ensure!(image.dims() == shape && label.dims() == shape, "a batch is not {shape:?}");
        Ok(batch)
    };
    let mut seen = HashSet::new();
    let mut first_batch_s = None;
    while seen.is_empty()
        || seen.len() < scans.count && start.elapsed().as_secs_f64() < workload.warming_limit_s
    {
        seen.extend(next()?.data().iter().map(|place| place.case));
        first_batch_s.get_or_insert(start.elapsed().as_secs_f64());
    }
    let warm_s = start.elapsed().as_secs_f64();

    // Gives the milliseconds for a batch, and the share of its bricks that the device lacked.
    let mut round = |seconds: f64| -> Result<(f64, f64)> {
        let (before, start, mut count) = (loader.statistics().sampler, Instant::now(), 0);
        while count == 0 || start.elapsed().as_secs_f64() < seconds {
            next()?;
            count += 1;
        }
        tensors.sync()?;
        let (elapsed, after) = (start.elapsed().as_secs_f64(), loader.statistics().sampler);
        let misses = (after.brick_misses - before.brick_misses) as f64;
        let hits = (after.brick_hits - before.brick_hits) as f64;
        Ok((1e3 * elapsed / f64::from(count), misses / (misses + hits).max(1.0)))
    };
    let mut batch_ms = Vec::new();
    if workload.rounds > 0 {
        // A case is seen with its first crop, but its bricks come only as crops touch them.
        let (_, mut missed) = round(workload.settling_s)?;
        for _ in 0..MAX_SETTLING_ROUNDS {
            let before = std::mem::replace(&mut missed, round(workload.round_s)?.1);
            if missed < 0.005 || missed > 0.95 * before {
                break;
            }
        }
        println!(
            "warm, and settled after {:.1} s with {:.1}% of bricks missing",
            start.elapsed().as_secs_f64(),
            100.0 * missed
        );
        for _ in 0..workload.rounds {
            batch_ms.push(round(workload.round_s)?.0);
        }
        println!("{}", loader.statistics());
    }
    let first_batch_s = first_batch_s.unwrap_or(warm_s);
    Ok(Outcome { first_batch_s, warm_s, warm_cases: seen.len(), batch_ms, ..Outcome::default() })
}

fn loader(
    cases: Collection,
    workload: &Workload,
    caches: Caches,
    device: &Device,
) -> Result<DataLoader<Batch<Place>>> {
    let Workload { spacing_xyz: [x, y, z], window, mean, std, side, .. } = *workload;
    let volumes = cases.iter().flat_map(|it| it.volumes_of("image").chain(it.volumes_of("label")));
    let stored: usize =
        volumes.map(|it| it.info().bounds().voxels() * it.info().data_type.size()).sum();
    let intensities = Intensities::fixed([(window, mean, std)])?;
    let cases = cases.with_spacing([z, y, x])?.normalized(intensities)?;
    // The peers too draw all cases equally.
    let crops = RandomCrops::new(cases, [side; 3], ENDLESS)?.cases_equally();
    let mut builder = DataLoader::builder(crops.foreground(workload.foreground)?)
        .batch_size(workload.batch)
        .pipeline(Pipeline::nnunet());
    if let Caches::Large = caches {
        // Bricks are padded at a volume's edges.
        let bytes = stored + stored / 4 + (64 << 20);
        let most = device.client().properties().memory.max_page_size as usize;
        builder = builder.host_cache_bytes(bytes).device_cache_bytes(bytes.min(most));
    }
    Ok(builder.build(&burn_device(device))?)
}

//! Random z-scored crops in batches on the device, beside PyTorch's and Burn's own loaders.

mod memory;
mod ours;
mod peers;

use std::{
    num::NonZero,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use voxfeed::Volume;
use voxfeed_benches::{Codec, NoiseVolume, PyTorchLoader, Report, Settings, copy_rate};

const BATCH: usize = 8;
const ROUNDS: usize = 5;
/// How much longer than the loader the slow consumer takes for a batch.
const SLOW_CONSUMER: f64 = 1.25;

struct Workload {
    path: PathBuf,
    volume: Volume,
    side: usize,
    /// In a round.
    batches: usize,
    device: voxfeed::Device,
}

trait Contender {
    /// The milliseconds per batch of an epoch, from its first batch to its last.
    fn time(&mut self) -> Result<f64>;

    /// The z-scored crop at `origin`.
    fn voxels(&mut self, origin: [i64; 3]) -> Result<Vec<f32>>;
}

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let (chunks, side, batches) = match settings.device.cuda_index() {
        _ if settings.is_tiny => (3, 16, 4),
        Some(_) => (19, 128, 128),
        None => (19, 128, 96),
    };
    let path = match &settings.volume {
        Some(path) => path.into(),
        None => NoiseVolume { chunks, chunk_length: side as u64, codec: Codec::Raw }
            .path_in(&settings.folder)?,
    };
    let (volume, device) = (Volume::open(&path)?, settings.device.clone());
    let workload = Workload { path, volume, side, batches, device };
    let mut report = Report::new("loader", &settings);
    // First, while no one else has memory in this process.
    memory::measure(&workload, &mut report)?;

    let mut contenders: Vec<(String, Box<dyn Contender>)> = vec![
        ("voxfeed".into(), Box::new(ours::Prefetched::new(&workload)?)),
        ("batched".into(), Box::new(ours::OnDemand::new(&workload, BATCH)?)),
        ("one by one".into(), Box::new(ours::OnDemand::new(&workload, 1)?)),
    ];
    if settings.selects("peers") {
        contenders.push(at_its_best("Burn", |workers| peers::Burn::new(&workload, workers))?);
        if let Some(python) =
            settings.python.as_ref().filter(|_| workload.device.cuda_index().is_some())
        {
            let start = |workers| {
                let settings = json!({"path": workload.path, "side": side, "batch": BATCH, "batches": batches, "workers": workers, "cache": 0});
                PyTorchLoader::start(python, settings, &mut report)
            };
            contenders.push(at_its_best("PyTorch", start)?);
        }
    }
    let origin = [3, 5, 7];
    let expected = contenders[0].1.voxels(origin)?;
    for (name, contender) in &mut contenders {
        let voxels = contender.voxels(origin)?;
        let is_close = voxels.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-4);
        ensure!(voxels.len() == side.pow(3) && is_close, "{name} gives other voxels than voxfeed");
        contender.time()?;
    }

    let mut times = vec![Vec::new(); contenders.len()];
    for round in 0..ROUNDS {
        for turn in (0..contenders.len()).cycle().skip(round).take(contenders.len()) {
            times[turn].push(contenders[turn].1.time()?);
        }
    }
    let names: Vec<_> = contenders.into_iter().map(|(name, _)| name).collect();
    let mut own = times[0].clone();
    own.sort_by(f64::total_cmp);
    let work = Duration::from_secs_f64(SLOW_CONSUMER * own[ROUNDS / 2] / 1e3);
    report.note("wait of a slow consumer, %", 100.0 * ours::wait_fraction(&workload, work)?);

    let floor_ms = (BATCH * side.pow(3)) as f64 / copy_rate(&settings);
    let configuration = json!({"volume": workload.volume.info().shape, "batches": batches});
    report.add(
        "8 crops of 128³, z-scored",
        configuration,
        floor_ms,
        names.into_iter().zip(times).collect(),
    );
    report.save(&settings)
}

/// Tries a half, one and two workers for each core.
fn at_its_best<C: Contender + 'static>(
    name: &str,
    mut start: impl FnMut(usize) -> Result<C>,
) -> Result<(String, Box<dyn Contender>)> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let mut best: Option<(f64, usize, C)> = None;
    for workers in [cores.div_ceil(2), cores, 2 * cores] {
        let mut contender = start(workers)?;
        let time = contender.time()?;
        println!("{name} with {workers} workers: {time:.3} ms");
        if best.as_ref().is_none_or(|(fastest, ..)| time < *fastest) {
            best = Some((time, workers, contender));
        }
    }
    let (_, workers, contender) = best.expect("some were tried");
    Ok((format!("{name}, {workers} workers"), Box::new(contender)))
}

/// Times `batches` from the first to the last, and until `settle` has waited for the device.
fn per_batch(
    mut batches: impl Iterator<Item = Result<()>>,
    settle: impl Fn() -> Result<()>,
) -> Result<f64> {
    batches.next().transpose()?;
    let start = Instant::now();
    let count = batches.try_fold(0, |count, batch| batch.map(|()| count + 1))?;
    settle()?;
    Ok(1e3 * start.elapsed().as_secs_f64() / f64::from(count))
}

//! The time and the peak memory of an epoch, with ten times the volume and ten times the samples, and over many files.

mod collections;

use std::{env, process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use burn::Tensor;
use voxfeed::{burn_device, prelude::*};
use voxfeed_benches::{Codec, Holdings, NoiseVolume, Settings};

/// 13³ is 10.2 times 6³.
const CHUNKS: [u64; 2] = [6, 13];
/// Far less than the smaller volume, so that neither fits.
const CACHE_BYTES: usize = 16 << 20;
/// The variable that tells a child which epoch to run.
const EPOCH: &str = "VOXFEED_BENCH_EPOCH";
const ROUNDS: usize = 3;
/// Looking at the memory takes time too.
const BATCHES_PER_LOOK: usize = 32;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let (chunk_length, samples) = if settings.is_tiny { (4, 8) } else { (128, 4000) };
    let case = |chunks| -> Result<Case> {
        let volume = NoiseVolume { chunks, chunk_length, codec: Codec::Raw };
        Ok(Case::new("image", Volume::open(volume.path_in(&settings.folder)?)?))
    };
    let (small, large) = (CHUNKS[0], CHUNKS[1]);
    let shape = [chunk_length as usize / 2; 3];
    let crops = |chunks, samples| anyhow::Ok(RandomCrops::new([case(chunks)?], shape, samples)?);
    let grid = |chunks| anyhow::Ok(Grid::new(case(chunks)?, shape, [0; 3])?);
    let epochs: [(_, &dyn Fn() -> Result<()>); 11] = [
        ("random crops", &|| measure::<5>(&settings, crops(small, samples)?)),
        ("ten times the samples", &|| measure::<5>(&settings, crops(small, 10 * samples)?)),
        ("ten times the volume", &|| measure::<5>(&settings, crops(large, samples)?)),
        ("a grid", &|| measure::<5>(&settings, grid(small)?)),
        ("a grid over ten times the volume", &|| measure::<5>(&settings, grid(large)?)),
        ("collections: crops of PNGs", &|| {
            measure::<4>(&settings, collections::png_crops(&settings)?)
        }),
        ("collections: crops of 100,000 cases", &|| {
            measure::<4>(&settings, collections::labelled_crops(&settings)?)
        }),
        ("collections: opening PNGs", &|| collections::open(&settings, "png")),
        ("collections: opening labelled PNGs", &|| collections::open_labelled(&settings)),
        ("collections: opening .npy files", &|| collections::open(&settings, "npy")),
        ("collections: opening TIFFs", &|| collections::open(&settings, "tif")),
    ];

    let Ok(chosen) = env::var(EPOCH) else {
        let mut names = epochs.iter().map(|(name, _)| name).filter(|name| settings.selects(name));
        return names.try_for_each(|name| start(&settings, name));
    };
    let (_, run) = epochs.iter().find(|(name, _)| *name == chosen).context("no such epoch")?;
    run()
}

/// In a process of its own, which holds nothing that the allocator has kept from another epoch.
fn start(settings: &Settings, name: &str) -> Result<()> {
    println!("{name}:");
    let mut child = Command::new(env::current_exe()?);
    child.args(env::args().skip(1)).env(EPOCH, name).env("VOXFEED_BENCH_DIR", &settings.folder);
    child.env("VOXFEED_CACHE_DIR", &settings.folder);
    ensure!(child.status()?.success(), "{name} has failed");
    Ok(())
}

/// `D` is the rank of a batch.
fn measure<const D: usize>(settings: &Settings, dataset: impl Dataset<Data = Place>) -> Result<()> {
    let device = burn_device(&settings.device);
    let loader = DataLoader::builder(dataset)
        .batch_size(8)
        .pipeline(Pipeline::new().then(Normalize::z_score()))
        .device_cache_bytes(CACHE_BYTES)
        .host_cache_bytes(CACHE_BYTES)
        .build(&device)?;
    let (mut times_ms, mut peak_mib) = ([0.0; ROUNDS], 0.0f64);
    for time_ms in &mut times_ms {
        let start = Instant::now();
        for (number, batch) in loader.iter().enumerate() {
            let _held: Tensor<D> = batch?.tensor("image")?;
            // As a training step would. An idle Burn puts off freeing the tensors that were dropped.
            device.sync()?;
            if number % BATCHES_PER_LOOK == 0 {
                peak_mib = peak_mib.max(Holdings::now()?.mib);
            }
        }
        *time_ms = 1e3 * start.elapsed().as_secs_f64();
    }
    times_ms.sort_by(f64::total_cmp);
    println!("{:.0} ms, and at most {peak_mib:.0} MiB", times_ms[ROUNDS / 2]);
    println!("{}\n", loader.statistics());
    Ok(())
}

//! One loader for 100,000 batches, while chunks break and iterators are dropped at random.
//!
//! Each batch that arrives must be that of a clean run, and the process must not grow.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use burn::Tensor;
use tempfile::{NamedTempFile, TempDir};
use voxfeed::{SampleRng, Seed, burn_device, prelude::*};
use voxfeed_benches::{Codec, Holdings, NoiseVolume, Settings};
use xxhash_rust::xxh3::xxh3_64;

const VOLUME: NoiseVolume = NoiseVolume { chunks: 5, chunk_length: 32, codec: Codec::BloscZstd };
const BATCH: usize = 2;
const BATCHES_PER_EPOCH: usize = 50;
/// For each batch: that a chunk breaks or is mended, and that the iterator is dropped.
const CHANCE: f64 = 0.02;
const CHECKPOINTS: usize = 10;
/// What the allocator may add after the first checkpoint.
const SLACK_MIB: f64 = 16.0;

type Loader = DataLoader<Batch<Place>>;

fn main() -> Result<()> {
    let (settings, folder) = (Settings::read()?, TempDir::new()?);
    let (path, batches) =
        (VOLUME.path_in(folder.path())?, if settings.is_tiny { 500 } else { 100_000 });
    let mut soak = Soak {
        loader: loader(&settings, &path)?,
        path,
        rng: Seed::new(1).rng(),
        broken: None,
        digests: HashMap::with_capacity(batches + CHECKPOINTS * BATCHES_PER_EPOCH),
        failures: 0,
        drops: 0,
    };
    let mut holdings = Vec::new();
    for checkpoint in 1..=CHECKPOINTS {
        while soak.digests.len() < batches * checkpoint / CHECKPOINTS {
            soak.run_epoch()?;
        }
        holdings.push(Holdings::now()?);
        println!("after {} batches: {:.1?}", soak.digests.len(), holdings[checkpoint - 1]);
    }
    println!("{} batches failed, and {} iterators were dropped", soak.failures, soak.drops);
    ensure!(soak.failures > 0 && soak.drops > 0, "nothing was disturbed");
    soak.compare_with_clean_run(&settings)?;

    // A short run is still warming up.
    let (first, last) = (holdings[0], holdings[CHECKPOINTS - 1]);
    ensure!(settings.is_tiny || last.mib <= first.mib + SLACK_MIB, "its memory grew");
    ensure!(last.threads <= first.threads, "it has more threads");
    // The workers may still be reading for a dropped iterator, from one file each.
    ensure!(last.files <= first.files + last.threads, "it has more files open");
    Ok(())
}

/// Its caches are so small that most batches read chunks.
fn loader(settings: &Settings, path: &Path) -> Result<Loader> {
    let samples = (BATCH * BATCHES_PER_EPOCH) as u64;
    let crops = RandomCrops::new([Case::new("ct", Volume::open(path)?)], [16; 3], samples)?;
    let steps = Pipeline::new().then(GaussianNoise::new(0.0..5.0)).then(Normalize::z_score());
    Ok(DataLoader::builder(crops)
        .batch_size(BATCH)
        .pipeline(steps)
        .device_cache_bytes(1 << 20)
        .host_cache_bytes(1 << 20)
        .build(&burn_device(&settings.device))?)
}

fn digest(batch: Batch<Place>) -> Result<u64> {
    let voxels: Tensor<5> = batch.tensor("ct")?;
    Ok(xxh3_64(voxels.into_data().as_bytes()))
}

struct Soak {
    loader: Loader,
    path: PathBuf,
    rng: SampleRng,
    /// The chunk that is cut short, and what it should hold.
    broken: Option<(PathBuf, Vec<u8>)>,
    /// By epoch and batch.
    digests: HashMap<(u64, usize), u64>,
    failures: usize,
    drops: usize,
}

impl Soak {
    fn run_epoch(&mut self) -> Result<()> {
        let epoch = self.loader.next_epoch();
        for (number, batch) in self.loader.iter().enumerate() {
            match batch {
                Ok(batch) => drop(self.digests.insert((epoch, number), digest(batch)?)),
                Err(error) if error.to_string().contains("cannot read chunk") => self.failures += 1,
                Err(error) => return Err(error.into()),
            }
            if self.rng.random_bool(CHANCE) && !self.mend()? {
                self.break_chunk()?;
            }
            if self.rng.random_bool(CHANCE) {
                self.drops += 1;
                break;
            }
        }
        Ok(())
    }

    fn break_chunk(&mut self) -> Result<()> {
        let [z, y, x] = [(); 3].map(|()| self.rng.random_range(0..VOLUME.chunks));
        let chunk = self.path.join(format!("{z}.{y}.{x}"));
        let bytes = fs::read(&chunk)?;
        let len = self.rng.random_range(0..bytes.len());
        self.replace(&chunk, &bytes[..len])?;
        self.broken = Some((chunk, bytes));
        Ok(())
    }

    /// Returns whether a chunk was broken.
    fn mend(&mut self) -> Result<bool> {
        let Some((chunk, bytes)) = self.broken.take() else { return Ok(false) };
        self.replace(&chunk, &bytes).map(|()| true)
    }

    /// At once, since a chunk that is missing for a moment would rightly read as the fill value.
    fn replace(&self, chunk: &Path, bytes: &[u8]) -> Result<()> {
        let unfinished = NamedTempFile::new_in(&self.path)?;
        fs::write(&unfinished, bytes)?;
        Ok(unfinished.persist(chunk).map(drop)?)
    }

    fn compare_with_clean_run(mut self, settings: &Settings) -> Result<()> {
        self.mend()?;
        let clean = loader(settings, &self.path)?;
        for epoch in 0..self.loader.next_epoch() {
            for (number, batch) in clean.iter().enumerate() {
                let expected = digest(batch?)?;
                let is_same = self.digests.remove(&(epoch, number)).is_none_or(|it| it == expected);
                ensure!(is_same, "batch {number} of epoch {epoch} differs");
            }
        }
        ensure!(self.digests.is_empty(), "the clean run lacks some batches");
        println!("every batch is that of a clean run");
        Ok(())
    }
}

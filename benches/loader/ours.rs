//! voxfeed, with and without looking ahead.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use burn::Tensor;
use voxfeed::{
    Arrays, DataLoaderBuilder, Role, SampleRng, Sampler, Seed, Values, burn_device, prelude::*,
};

use crate::{BATCH, Contender, ROUNDS, Workload, per_batch};

fn z_score() -> Pipeline {
    Pipeline::new().then(Normalize::z_score())
}

pub fn builder(case: Case, side: usize, batches: usize) -> Result<DataLoaderBuilder<Batch<Place>>> {
    let crops = RandomCrops::new([case], [side; 3], (BATCH * batches) as u64)?;
    Ok(DataLoader::builder(crops).batch_size(BATCH).pipeline(z_score()))
}

pub fn take(batch: voxfeed::Result<Batch<Place>>) -> Result<Tensor<5>> {
    Ok(batch?.tensor("ct")?)
}

pub struct Prefetched {
    loader: DataLoader<Batch<Place>>,
    case: Case,
    side: usize,
    device: burn::tensor::Device,
}

impl Prefetched {
    pub fn new(workload: &Workload) -> Result<Self> {
        let (case, device) =
            (Case::new("ct", workload.volume.clone()), burn_device(&workload.device));
        let loader = builder(case.clone(), workload.side, workload.batches)?.build(&device)?;
        Ok(Self { loader, case, side: workload.side, device })
    }
}

impl Contender for Prefetched {
    fn time(&mut self) -> Result<f64> {
        per_batch(self.loader.iter().map(|batch| take(batch).map(drop)), || {
            Ok(self.device.sync()?)
        })
    }

    fn voxels(&mut self, origin: [i64; 3]) -> Result<Vec<f32>> {
        let only = self.case.clone().region(origin, [self.side; 3])?;
        let batch = builder(only, self.side, 1)?.build(&self.device)?.iter().next();
        Ok(take(batch.context("no batch")?)?.narrow(0, 0, 1).into_data().try_into_vec()?)
    }
}

impl Drop for Prefetched {
    fn drop(&mut self) {
        println!("{}", self.loader.statistics());
    }
}

/// The share of its time that a consumer waits in an epoch, once its first batch has come. The caches
/// are as warm as in the middle round of the timings.
pub fn wait_fraction(workload: &Workload, work: Duration) -> Result<f64> {
    let mut prefetched = Prefetched::new(workload)?;
    (0..=ROUNDS / 2).try_for_each(|_| prefetched.time().map(drop))?;
    let mut batches = prefetched.loader.iter().map(take);
    let mut held = batches.next().transpose()?;
    let (start, mut waited) = (Instant::now(), Duration::ZERO);
    while held.is_some() {
        // Sleeping alone would overshoot, and make the consumer slower than it should be.
        let done = Instant::now() + work;
        std::thread::sleep(work.saturating_sub(Duration::from_micros(300)));
        while Instant::now() < done {}
        let asked = Instant::now();
        held = batches.next().transpose()?;
        waited += asked.elapsed();
    }
    Ok(waited.div_duration_f64(start.elapsed()))
}

/// Samples and transforms `at_once` crops, and waits for them, until there is a batch.
pub struct OnDemand {
    sampler: Sampler,
    volume: Volume,
    side: usize,
    batches: usize,
    at_once: usize,
    rng: SampleRng,
}

impl OnDemand {
    pub fn new(workload: &Workload, at_once: usize) -> Result<Self> {
        let Workload { volume, side, batches, device, .. } = workload;
        let (sampler, rng) = (Sampler::new(device)?, Seed::new(0).rng());
        Ok(Self {
            sampler,
            volume: volume.clone(),
            side: *side,
            batches: batches.div_ceil(4) + 1,
            at_once,
            rng,
        })
    }

    fn load(&mut self, origins: &[[i64; 3]]) -> Result<Arrays> {
        let crop = |&origin| Crop::aligned(&self.volume, origin, [self.side; 3]);
        let image =
            self.sampler.sample(&origins.iter().map(crop).collect::<Vec<_>>(), Values::Float)?;
        let arrays = Arrays::default().with("ct", Role::Image, image);
        Ok(z_score().apply(arrays, &vec![Seed::new(0); origins.len()])?)
    }
}

impl Contender for OnDemand {
    fn time(&mut self) -> Result<f64> {
        let [_, shape @ ..] = self.volume.info().shape;
        let batches = (0..self.batches).map(|_| {
            let origins = [(); BATCH]
                .map(|()| shape.map(|len| self.rng.random_range(0..=len - self.side) as i64));
            origins.chunks(self.at_once).try_for_each(|origins| self.load(origins).map(drop))
        });
        per_batch(batches, || Ok(()))
    }

    fn voxels(&mut self, origin: [i64; 3]) -> Result<Vec<f32>> {
        Ok(self.load(&[origin])?.get("ct").context("no image")?.to_vec()?)
    }
}

//! One epoch of a new loader.

use std::time::Instant;

use anyhow::{Context, Result};
use burn::Tensor;
use voxfeed::{DataLoaderBuilder, Device, Statistics, burn_device, prelude::*};

use crate::BATCH;

/// How a loader is set up.
#[derive(Clone, Copy)]
pub struct Setup {
    pub name: &'static str,
    pub samples: u64,
    /// The budgets of the device's cache and the host's, if they are not the defaults.
    pub caches: Option<[usize; 2]>,
    pub locality: u32,
}

impl Setup {
    pub fn default_for(samples: u64) -> Self {
        Self { name: "default settings", samples, caches: None, locality: 1 }
    }

    pub fn builder(&self, case: Case, side: usize) -> Result<DataLoaderBuilder<Batch<Place>>> {
        let crops =
            RandomCrops::new([case], [side; 3], self.samples)?.chunk_locality(self.locality)?;
        let pipeline = Pipeline::new().then(Normalize::z_score());
        let builder = DataLoader::builder(crops).batch_size(BATCH).pipeline(pipeline);
        Ok(match self.caches {
            Some([device, host]) => builder.device_cache_bytes(device).host_cache_bytes(host),
            None => builder,
        })
    }

    /// The milliseconds for each batch, from building the loader, with empty caches, to its last batch.
    pub fn time(
        &self,
        volume: &Volume,
        side: usize,
        device: &Device,
        seed: u64,
    ) -> Result<(f64, Statistics)> {
        let (start, device) = (Instant::now(), burn_device(device));
        let loader =
            self.builder(Case::new("ct", volume.clone()), side)?.seed(seed).build(&device)?;
        loader.iter().try_for_each(|batch| batch?.tensor::<5>("ct").map(drop))?;
        device.sync()?;
        let statistics = loader.statistics();
        Ok((1e3 * start.elapsed().as_secs_f64() / statistics.batches as f64, statistics))
    }
}

/// The z-scored crop at `origin`.
pub fn crop(volume: &Volume, origin: [i64; 3], side: usize, device: &Device) -> Result<Vec<f32>> {
    let only = Case::new("ct", volume.clone()).region(origin, [side; 3])?;
    let loader = Setup::default_for(1).builder(only, side)?.build(&burn_device(device))?;
    let crop: Tensor<5> = loader.iter().next().context("no batch")??.tensor("ct")?;
    Ok(crop.into_data().try_into_vec()?)
}

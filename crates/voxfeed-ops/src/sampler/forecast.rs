//! The bricks that plans are going to need, known long before those plans are queued.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use voxfeed_io::{Reader, Volume};
use voxfeed_kernels::sample::PAGE_BYTES;

use super::{
    ReadPlan,
    brick::{BrickKey, block_of},
    brick_cache::BrickCache,
    decode::policy,
};

/// The most that is loaded ahead for one batch. Where batches lack more, those that are queued
/// already keep the workers and the network busy.
const MAX_BYTES: usize = 16 << 20;
/// Chunks that wait for their batch take at most one part in so many of the host's cache.
const CACHE_SHARE: usize = 4;

/// What a [`Queue`](super::Queue) can [prepare for](super::Queue::foresee).
#[derive(Debug)]
pub struct Forecast {
    bricks: Vec<BrickKey>,
    volumes: FxHashMap<u64, Volume>,
    batches: usize,
    most_bytes: usize,
}

impl Forecast {
    /// The needs of the `plans` of one batch, out of so many `batches` that are foreseen at a time.
    pub fn of(plans: &[ReadPlan], batches: usize) -> Self {
        let parts = || plans.iter().flat_map(|plan| &plan.parts);
        Self {
            bricks: parts().flat_map(|part| part.bricks.iter().copied()).collect(),
            volumes: parts().flat_map(|part| part.volumes.clone()).collect(),
            batches,
            most_bytes: MAX_BYTES,
        }
    }

    /// The needs of a batch of neighbouring tiles. Such batches share most of their chunks, so each may lack many.
    pub fn of_sweep(plans: &[ReadPlan]) -> Self {
        Self { most_bytes: usize::MAX, ..Self::of(plans, 1) }
    }

    /// Spares the bricks that `cache` has from the next evictions, and loads the others' chunks.
    pub(super) fn prepare(mut self, cache: &mut BrickCache, reader: &Reader) {
        let is_gpu = !cache.pool.is_on_host();
        self.volumes.retain(|_, it| {
            (it.is_compressed() || it.is_remote()) && !policy::decodes_bricks(it, is_gpu)
        });
        let most_bytes =
            self.most_bytes.min(reader.cache_budget() / CACHE_SHARE / self.batches.max(1));
        self.bricks.retain(|brick| !cache.table.touch(brick));
        if self.bricks.len() * PAGE_BYTES > most_bytes {
            return;
        }
        let block = |brick: &BrickKey| {
            self.volumes.get(&brick.volume).map(|volume| (volume.clone(), block_of(volume, brick)))
        };
        let blocks = self.bricks.iter().filter_map(block).collect_vec();
        if !blocks.is_empty() {
            reader.load_ahead(blocks, most_bytes);
        }
    }
}

use std::{num::NonZero, thread};

use crate::{Result, Shard, State, Tail, error::ensure_count};

/// A loader's settings. `voxfeed::DataLoaderBuilder` explains them.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each has the name of the builder's method")]
pub struct Options {
    pub batch_size: usize,
    pub seed: u64,
    pub shuffle: bool,
    /// `None` takes the shard from the launcher's environment variables.
    pub shard: Option<Shard>,
    pub tail: Tail,
    pub first_epoch: u64,
    pub resume: Option<State>,
    pub skip_failures: u64,
    pub valid_masks: bool,
    pub prefetch: usize,
    pub prefetch_bytes: usize,
    /// `None` takes the number from the cores.
    pub workers: Option<usize>,
    /// `None` lets the cache follow the data and the free memory.
    pub device_cache_bytes: Option<usize>,
    /// `None` lets the cache follow the data and the free memory.
    pub host_cache_bytes: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            batch_size: 1,
            seed: 0,
            shuffle: false,
            shard: None,
            tail: Tail::Uneven,
            first_epoch: 0,
            resume: None,
            skip_failures: 0,
            valid_masks: false,
            prefetch: 4,
            prefetch_bytes: 1 << 30,
            workers: None,
            device_cache_bytes: None,
            host_cache_bytes: None,
        }
    }
}

impl Options {
    /// The number of workers. Beside a GPU, a quarter of the cores stay free. The threads that feed
    /// it lose their turns to workers otherwise, and it idles.
    pub(crate) fn workers(&self, feed_a_gpu: bool) -> usize {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        self.workers.unwrap_or(if feed_a_gpu { cores - cores / 4 } else { cores })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let ranges = [
            ("batch_size", self.batch_size, 1 << 16),
            ("prefetch", self.prefetch, 1 << 10),
            ("workers", self.workers.unwrap_or(1), 1 << 10),
        ];
        ranges.into_iter().try_for_each(|(name, value, most)| {
            let reason = || format!("{name}: {value} is not between 1 and {most}");
            ensure_count(value, most, reason)
        })
    }
}

use std::time::Duration;

use voxfeed_io::{CacheCounts, DecodeCounts};

/// What a sampler has done since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SamplerStatistics {
    /// Bricks that were needed and already in the cache.
    pub brick_hits: u64,
    /// Bricks that were needed and had to be loaded.
    pub brick_misses: u64,
    /// Bricks that were loaded before they were needed, because their chunk was being decoded.
    pub bricks_ahead: u64,
    /// Bricks that had to leave the cache.
    pub brick_evictions: u64,
    /// The size that the cache of bricks has now.
    pub brick_cache_bytes: u64,
    /// Launches of the sampling kernel.
    pub launches: u64,
    /// The lookups of the host's cache of decoded chunks.
    pub chunks: CacheCounts,
    /// The bytes of the decoded chunks that the host holds now.
    pub chunk_cache_bytes: u64,
    /// How often the host has decoded chunks.
    pub decoded: DecodeCounts,
    /// The stored bytes that were taken from files, servers and the disk cache.
    pub fetched_bytes: u64,
    /// The time spent waiting for bricks to be read and decoded.
    pub brick_wait: Duration,
}

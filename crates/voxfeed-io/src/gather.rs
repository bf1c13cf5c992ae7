//! Copies blocks out of chunks, loading each chunk once.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::{StreamExt, stream};
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};
use tokio::sync::Semaphore;

use crate::{Block, Error, Result, Volume, chunk::Chunk, source::ChunkIndex};

type ChunkKey = (u64, ChunkIndex);

/// The most that is being fetched and decoded at once, unless one chunk is larger.
const LOADING_BYTES: usize = 256 << 20;
/// Enough to hide a remote store's latency.
const CHUNKS_AT_ONCE: usize = 128;

/// How often a cache was asked for a chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheCounts {
    /// It had the chunk, or was already loading it.
    pub hits: u64,
    /// It had to load the chunk.
    pub misses: u64,
}

/// The asynchronous side of a [`Reader`](crate::Reader). Its futures run on that reader's runtime.
pub struct Gatherer {
    cache: Cache<ChunkKey, Chunk, ByBytes>,
    /// Counts the bytes of chunks that are on their way to the cache.
    loading: Semaphore,
    lookups: AtomicU64,
    misses: AtomicU64,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<ChunkKey, Chunk> for ByBytes {
    fn weight(&self, _: &ChunkKey, chunk: &Chunk) -> u64 {
        // An absent chunk costs its entry, though it holds a single voxel.
        chunk.bytes.len() as u64 + 256
    }
}

/// A block, and the bytes that receive it.
struct Target<'a> {
    block: Block,
    out: &'a mut [u8],
    outcome: Result<()>,
}

impl Gatherer {
    pub(crate) fn new(cache_bytes: usize) -> Arc<Self> {
        // One shard, because no entry may be larger than a shard's share of the budget.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(cache_bytes as u64)
            .build()
            .expect("both capacities are set");
        let cache = Cache::with_options(
            options,
            ByBytes,
            DefaultHashBuilder::default(),
            DefaultLifecycle::default(),
        );
        Arc::new(Self {
            cache,
            loading: Semaphore::new(LOADING_BYTES),
            lookups: 0.into(),
            misses: 0.into(),
        })
    }

    /// Writes each block to `out` in C order, one after the other, and says how each fared.
    ///
    /// A chunk that cannot be read fails only the blocks that touch it.
    ///
    /// # Panics
    ///
    /// If `out` is shorter than the blocks together.
    pub async fn gather(&self, blocks: &[(Volume, Block)], mut out: &mut [u8]) -> Vec<Result<()>> {
        let mut targets = Vec::with_capacity(blocks.len());
        let mut wanted_by = BTreeMap::<ChunkKey, Vec<usize>>::new();
        for (number, (volume, block)) in blocks.iter().enumerate() {
            let info = volume.info();
            let voxel_size = info.data_type.size();
            let out =
                out.split_off_mut(..block.voxels() * voxel_size).expect("`out` holds every block");
            let inside = block.intersect(&info.bounds());
            if inside != Some(*block) && !out.is_empty() {
                Chunk::constant(&info.fill).copy(block, block, block, out, voxel_size);
            }
            for index in inside.iter().flat_map(|inside| inside.cells(info.chunk_shape)) {
                wanted_by.entry((volume.id(), index)).or_default().push(number);
            }
            targets.push(Target { block: *block, out, outcome: Ok(()) });
        }

        let mut arrivals = stream::iter(wanted_by)
            .map(|((_, index), numbers)| async move {
                let volume = &blocks[numbers[0]].0;
                (volume, index, self.chunk(volume, index).await, numbers)
            })
            .buffer_unordered(CHUNKS_AT_ONCE);
        while let Some((volume, index, chunk, numbers)) = arrivals.next().await {
            for number in numbers {
                targets[number].receive(volume, index, &chunk);
            }
        }
        targets.into_iter().map(|target| target.outcome).collect()
    }

    /// The lookups of the cache of decoded chunks.
    pub fn counts(&self) -> CacheCounts {
        let misses = self.misses.load(Ordering::Relaxed);
        CacheCounts { hits: self.lookups.load(Ordering::Relaxed).saturating_sub(misses), misses }
    }

    async fn chunk(&self, volume: &Volume, index: ChunkIndex) -> Result<Chunk> {
        if let Some(chunk) = volume.source.resident() {
            return Ok(chunk);
        }
        self.lookups.fetch_add(1, Ordering::Relaxed);
        let chunk =
            self.cache.get_or_insert_async(&(volume.id(), index), self.load(volume, index)).await;
        chunk.map_err(|reason| Error::Chunk {
            location: volume.info().location.clone(),
            chunk: volume.source.chunk_name(index),
            reason,
        })
    }

    async fn load(&self, volume: &Volume, index: ChunkIndex) -> Result<Chunk, String> {
        self.misses.fetch_add(1, Ordering::Relaxed);
        let _permit =
            self.loading.acquire_many(volume.info().chunk_bytes().min(LOADING_BYTES) as u32).await;
        match volume.source.fetch(index).await? {
            None => Ok(Chunk::constant(&volume.info().fill)),
            Some(encoded) if encoded.codecs.is_empty() => encoded.decode(),
            Some(encoded) => {
                let decoding = tokio::task::spawn_blocking(move || encoded.decode());
                decoding.await.map_err(|error| format!("its decoder failed: {error}"))?
            }
        }
    }
}

impl Target<'_> {
    fn receive(&mut self, volume: &Volume, index: ChunkIndex, chunk: &Result<Chunk>) {
        let info = volume.info();
        let cell = Block::cell(index, info.chunk_shape);
        // Chunks on the array's edge are stored whole, and their padding is not the fill value.
        let part = cell.intersect(&info.bounds()).and_then(|cell| cell.intersect(&self.block));
        match (chunk, part) {
            (Ok(chunk), Some(part)) => {
                chunk.copy(&cell, &part, &self.block, self.out, info.data_type.size())
            }
            (Err(error), _) => self.outcome = Err(error.clone()),
            (Ok(_), None) => unreachable!("a chunk is only wanted by blocks that touch it"),
        }
    }
}

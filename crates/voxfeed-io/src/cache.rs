//! Decoded chunks in host memory. All who want a chunk at once share one fetch and one decoding.

use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};
use tokio::sync::Semaphore;

use crate::{Volume, chunk::Chunk, codec::Encoded, ranged::FileChunk, source::ChunkIndex};

type ChunkKey = (u64, ChunkIndex);

/// The most that is being fetched and decoded at once, unless one chunk is larger.
const LOADING_BYTES: usize = 256 << 20;

/// How often a cache was asked for a chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheCounts {
    /// It had the chunk, or was already loading it.
    pub hits: u64,
    /// It had to load the chunk.
    pub misses: u64,
}

pub(crate) enum Loaded {
    Decoded(Chunk),
    /// Uncompressed and local, so the operating system's cache serves in place of ours.
    InFile(FileChunk),
}

pub(crate) struct ChunkCache {
    chunks: Cache<ChunkKey, Chunk, ByBytes>,
    /// The bytes of remote chunks that are on their way to the cache.
    fetching: Semaphore,
    /// The same for local ones. Workers wait for this, so it must not be held by what waits for a worker.
    decoding: Semaphore,
    hits: AtomicU64,
    misses: AtomicU64,
    fetched_bytes: AtomicU64,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<ChunkKey, Chunk> for ByBytes {
    fn weight(&self, _: &ChunkKey, chunk: &Chunk) -> u64 {
        // An absent chunk costs its entry, though it holds a single voxel.
        chunk.bytes.len() as u64 + 256
    }
}

impl ChunkCache {
    pub fn new(bytes: usize) -> Self {
        // One shard, because no entry may be larger than a shard's share of the budget.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(bytes as u64)
            .build()
            .expect("both capacities are set");
        let (hasher, lifecycle) = (DefaultHashBuilder::default(), DefaultLifecycle::default());
        Self {
            chunks: Cache::with_options(options, ByBytes, hasher, lifecycle),
            fetching: Semaphore::new(LOADING_BYTES),
            decoding: Semaphore::new(LOADING_BYTES),
            hits: 0.into(),
            misses: 0.into(),
            fetched_bytes: 0.into(),
        }
    }

    pub fn counts(&self) -> CacheCounts {
        let [hits, misses] = [&self.hits, &self.misses].map(|count| count.load(Ordering::Relaxed));
        CacheCounts { hits, misses }
    }

    pub fn fetched_bytes(&self) -> u64 {
        self.fetched_bytes.load(Ordering::Relaxed)
    }

    pub fn note_fetched(&self, bytes: usize) {
        self.fetched_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// The chunk at `index`. `decode` lets the caller choose the thread that decodes it.
    pub async fn load<F: Future<Output = Result<Chunk, String>>>(
        &self,
        volume: &Volume,
        index: ChunkIndex,
        decode: impl FnOnce(Encoded) -> F,
    ) -> Result<Loaded, String> {
        if let Some(chunk) = volume.source.resident() {
            return Ok(Loaded::Decoded(chunk));
        }
        let vacancy = match self.chunks.get_value_or_guard_async(&(volume.id(), index)).await {
            Ok(chunk) => {
                self.hits.fetch_add(1, Ordering::Relaxed);
                return Ok(Loaded::Decoded(chunk));
            }
            Err(vacancy) => vacancy,
        };

        let info = volume.info();
        let bytes = info.chunk_bytes().min(LOADING_BYTES) as u32;
        // A remote chunk takes memory from its fetch on, and a local one only if it is decoded.
        let _fetching =
            if volume.is_remote() { Some(self.fetching.acquire_many(bytes).await) } else { None };
        let chunk = match volume.source.fetch(index).await?.map(Encoded::into_file_chunk) {
            None => Chunk::constant(&info.fill),
            Some(Ok(chunk)) => return Ok(Loaded::InFile(chunk)),
            Some(Err(encoded)) => {
                let _decoding = if volume.is_remote() {
                    None
                } else {
                    Some(self.decoding.acquire_many(bytes).await)
                };
                self.note_fetched(encoded.bytes.len());
                decode(encoded).await?
            }
        };
        self.misses.fetch_add(1, Ordering::Relaxed);
        // This fails only for a key that was removed meanwhile, and none ever is.
        let _ = vacancy.insert(chunk.clone());
        Ok(Loaded::Decoded(chunk))
    }
}

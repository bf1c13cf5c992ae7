//! Decoded chunks in host memory. All who need a chunk at once share one fetch and one decoding.

use std::{
    collections::HashSet,
    ops::ControlFlow,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::{FutureExt, future::OptionFuture};
use quick_cache::{Weighter, sync::Cache};
use tokio::sync::Semaphore;

use super::{DecodeCounts, decodes::DecodeCounter, ranged::FileChunk};
use crate::{
    CacheCounts, Result, Volume,
    source::{Chunk, ChunkIndex, ChunkLayout, EncodedChunk, IndexCache, weighted_cache},
    store::{FileMapping, Storage, Stream},
    sync::lock,
};

type ChunkKey = (u64, ChunkIndex);

/// The most that is being fetched and decoded at once, unless one chunk is larger. A cache of more
/// than twice this lets local chunks take half its budget.
const LOADING_BYTES: usize = 256 << 20;
/// What an entry takes beside its voxels.
const ENTRY_BYTES: usize = 256;
/// Indices get one part in this many of the chunks' budget, on top of it.
const INDEX_SHARE: usize = 16;
/// Without this much, a reader with no cache would fetch a shard's index for every chunk.
const MIN_INDEX_BYTES: usize = 4 << 20;

/// A chunk that voxels can be copied from. All but the first kind bypass the cache.
pub(super) enum Loaded {
    Decoded(Chunk),
    /// An array in memory, or an inflated stream in a scratch file.
    Resident(Chunk),
    /// Uncompressed and local, so the operating system's cache serves in place of ours.
    InFile(FileChunk),
    Mapped(FileMapping, ChunkLayout),
}

pub(super) struct ChunkCache {
    chunks: Cache<ChunkKey, Chunk, ByBytes>,
    /// The last chunk that was too large for the budget, such as a huge PNG. It had to be in memory to be
    /// read at all, and would otherwise be decoded again for every crop.
    oversized: Mutex<Option<(ChunkKey, Chunk)>>,
    /// The chunks that are about to be loaded ahead, and that no read has taken yet.
    foreseen: Mutex<HashSet<ChunkKey>>,
    pub indices: IndexCache,
    /// The bytes of remote chunks that are on their way to the cache.
    fetching: Semaphore,
    /// The bytes of local chunks that are being decoded. Workers wait for these permits, so nothing that
    /// waits for a worker may hold any.
    decoding: Semaphore,
    /// Whether a compressed scan will be needed again after others have been read.
    pub revisits: bool,
    decodes: Mutex<DecodeCounter>,
    hits: AtomicU64,
    misses: AtomicU64,
    fetched_bytes: AtomicU64,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<ChunkKey, Chunk> for ByBytes {
    fn weight(&self, _: &ChunkKey, chunk: &Chunk) -> u64 {
        // An absent chunk costs its entry, though it holds a single voxel.
        (chunk.bytes.len() + ENTRY_BYTES) as u64
    }
}

impl ChunkCache {
    pub fn new(bytes: usize, revisits: bool) -> Self {
        Self {
            chunks: weighted_cache(bytes, ByBytes),
            oversized: Mutex::default(),
            foreseen: Mutex::default(),
            indices: IndexCache::new((bytes / INDEX_SHARE).max(MIN_INDEX_BYTES)),
            fetching: Semaphore::new(LOADING_BYTES),
            decoding: Semaphore::new((bytes / 2).clamp(LOADING_BYTES, Semaphore::MAX_PERMITS)),
            revisits,
            decodes: Mutex::default(),
            hits: 0.into(),
            misses: 0.into(),
            fetched_bytes: 0.into(),
        }
    }

    pub fn counts(&self) -> CacheCounts {
        CacheCounts::of(&self.hits, &self.misses)
    }

    pub fn decode_counts(&self) -> DecodeCounts {
        lock(&self.decodes).counts()
    }

    pub fn bytes(&self) -> usize {
        self.chunks.weight() as usize
    }

    pub fn budget(&self) -> usize {
        self.chunks.capacity() as usize
    }

    pub fn contains(&self, volume: &Volume, index: ChunkIndex) -> bool {
        self.chunks.contains_key(&(volume.id(), index))
    }

    /// Notes that a chunk is about to be loaded ahead. False if that was known.
    pub fn foresee(&self, volume: &Volume, index: ChunkIndex) -> bool {
        lock(&self.foreseen).insert((volume.id(), index))
    }

    pub fn is_foreseen(&self, volume: &Volume, index: ChunkIndex) -> bool {
        lock(&self.foreseen).contains(&(volume.id(), index))
    }

    pub fn stop_foreseeing(&self, volume: &Volume, index: ChunkIndex) {
        lock(&self.foreseen).remove(&(volume.id(), index));
    }

    pub fn resize(&self, bytes: usize) {
        if bytes == self.budget() {
            return;
        }
        self.chunks.set_capacity(bytes as u64);
        lock(&self.oversized).take_if(|(_, chunk)| chunk.bytes.len() <= self.room());
    }

    pub fn fetched_bytes(&self) -> u64 {
        self.fetched_bytes.load(Ordering::Relaxed)
    }

    pub fn note_fetched(&self, bytes: usize) {
        self.fetched_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// The chunk at `index`, which stays in the cache if it `is_kept`. `decode` lets the caller choose
    /// the thread that decodes it.
    pub async fn load<F: Future<Output = Result<Chunk>>>(
        &self,
        volume: &Volume,
        index: ChunkIndex,
        is_kept: bool,
        decode: impl FnOnce(EncodedChunk) -> F,
    ) -> Result<Loaded> {
        let (key, info) = ((volume.id(), index), volume.info());
        if !is_kept {
            self.stop_foreseeing(volume, index);
        }
        let is_oversized = self.is_oversized(info.chunk_bytes());
        if is_oversized
            && let Some((_, chunk)) = lock(&self.oversized).clone().filter(|it| it.0 == key)
        {
            return Ok(self.hit(chunk));
        }
        let vacancy = match self.chunks.get_value_or_guard_async(&key).await {
            Ok(chunk) => {
                if !is_kept {
                    self.chunks.remove(&key);
                }
                return Ok(self.hit(chunk));
            }
            Err(vacancy) => vacancy,
        };

        // A remote chunk takes memory from its fetch on, and a local one only if it is decoded.
        let bytes = info.chunk_bytes().min(LOADING_BYTES) as u32;
        let _fetching =
            OptionFuture::from(volume.is_remote().then(|| self.fetching.acquire_many(bytes))).await;
        let chunk = match volume.fetch(index, &self.indices).await?.map(in_place) {
            None => Chunk::constant(&info.fill),
            Some(ControlFlow::Break(loaded)) => return Ok(loaded),
            Some(ControlFlow::Continue(encoded)) => {
                let stream = encoded.stream.clone();
                let room = stream.as_ref().map_or(self.room(), |it| self.room_for(it.len()));
                let goes_to_disk = stream.as_ref().is_some_and(|stream| stream.len() > room);
                let bytes = if goes_to_disk { Stream::PIECE_BYTES as u32 } else { bytes };
                let _decoding = OptionFuture::from(
                    (!volume.is_remote()).then(|| self.decoding.acquire_many(bytes)),
                )
                .await;
                self.note_fetched(encoded.bytes.len());
                if is_oversized {
                    // The last one goes first, so that two are never held.
                    *lock(&self.oversized) = None;
                }
                let chunk = decode(EncodedChunk { room, ..encoded }).await?;
                lock(&self.decodes).note(key, chunk.bytes.len());
                if stream.is_some_and(|stream| stream.is_on_disk()) {
                    self.misses.fetch_add(1, Ordering::Relaxed);
                    return Ok(Loaded::Resident(chunk));
                }
                if is_oversized {
                    *lock(&self.oversized) = Some((key, chunk.clone()));
                }
                chunk
            }
        };
        self.misses.fetch_add(1, Ordering::Relaxed);
        if is_kept {
            // This fails only for a key that was removed meanwhile, and so is not wanted.
            let _ = vacancy.insert(chunk.clone());
        }
        Ok(Loaded::Decoded(chunk))
    }

    /// Ends once no one else is loading the chunk at `index`.
    pub async fn until_idle(&self, volume: &Volume, index: ChunkIndex) {
        let _ = self.chunks.get_value_or_guard_async(&(volume.id(), index)).await;
    }

    /// Whether no one is loading the chunk at `index`.
    pub fn is_idle(&self, volume: &Volume, index: ChunkIndex) -> bool {
        self.until_idle(volume, index).now_or_never().is_some()
    }

    /// Whether a stream of `len` bytes can be kept without displacing another.
    pub fn can_add(&self, len: usize) -> bool {
        self.has_free(len) || Stream::fits_on_disk(len)
    }

    fn has_free(&self, len: usize) -> bool {
        self.bytes().saturating_add(len) <= self.room()
    }

    /// The memory for a stream of `len` bytes. One that a full cache would soon drop goes to the disk
    /// at once, so that it is inflated only once.
    fn room_for(&self, len: usize) -> usize {
        let spills = self.revisits && !self.has_free(len) && Stream::fits_on_disk(len);
        if spills { 0 } else { self.room() }
    }

    fn hit(&self, chunk: Chunk) -> Loaded {
        self.hits.fetch_add(1, Ordering::Relaxed);
        Loaded::Decoded(chunk)
    }

    /// The largest chunk that the cache takes. It turns away an entry of over 91% of its budget.
    fn room(&self) -> usize {
        (self.budget() - self.budget() / 10).saturating_sub(ENTRY_BYTES)
    }

    /// A budget of 0 keeps nothing at all.
    fn is_oversized(&self, chunk_bytes: usize) -> bool {
        self.room() > 0 && chunk_bytes > self.room()
    }
}

/// Breaks with a chunk that can be copied from where it lies, and continues with one that must be decoded.
fn in_place(chunk: EncodedChunk) -> ControlFlow<Loaded, EncodedChunk> {
    let layout = chunk.layout;
    ControlFlow::Break(match chunk.bytes.0 {
        _ if !chunk.is_plain() => return ControlFlow::Continue(chunk),
        Storage::Fetched(..) | Storage::Zipped(_) => return ControlFlow::Continue(chunk),
        Storage::InFile(file) => Loaded::InFile(FileChunk { file, layout }),
        Storage::Mapped(mapping) => Loaded::Mapped(mapping, layout),
        Storage::Resident(bytes) => Loaded::Resident(Chunk { bytes, layout }),
    })
}

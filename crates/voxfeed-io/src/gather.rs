//! Copies blocks out of chunks, loading each chunk once.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};
use tokio::sync::Semaphore;

use crate::{Block, Result, Volume, chunk::Chunk, source::ChunkIndex};

type ChunkKey = (u64, ChunkIndex);

/// The asynchronous side of a [`Reader`](crate::Reader). Its futures run on that reader's runtime.
pub struct Gatherer {
    cache: Cache<ChunkKey, Chunk, ByBytes>,
    /// Bounds the chunks that are in memory but not yet in the cache.
    loads: Semaphore,
    concurrency: usize,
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
    pub(crate) fn new(cache_bytes: usize, concurrency: usize) -> Arc<Self> {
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
        Arc::new(Self { cache, loads: Semaphore::new(concurrency), concurrency })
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
            .buffer_unordered(self.concurrency);
        while let Some((volume, index, chunk, numbers)) = arrivals.next().await {
            for number in numbers {
                targets[number].receive(volume, index, &chunk);
            }
        }
        targets.into_iter().map(|target| target.outcome).collect()
    }

    async fn chunk(&self, volume: &Volume, index: ChunkIndex) -> Result<Chunk> {
        self.cache.get_or_insert_async(&(volume.id(), index), self.load(volume, index)).await
    }

    async fn load(&self, volume: &Volume, index: ChunkIndex) -> Result<Chunk> {
        let _permit = self.loads.acquire().await;
        let Some(stored) = volume.source.fetch(index).await? else {
            return Ok(Chunk::constant(&volume.info().fill));
        };
        let source = Arc::clone(&volume.source);
        tokio::task::spawn_blocking(move || source.decode(stored))
            .await
            .unwrap_or_else(|error| Err(format!("its decoder failed: {error}")))
            .map_err(|reason| volume.source.chunk_error(index, reason))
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

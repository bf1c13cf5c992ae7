//! Copies blocks out of chunks, loading each chunk once.
//!
//! A worker takes a local chunk from its file to the buffers without handing it on. A remote chunk
//! is awaited among many others, and only its decoding goes to a worker.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
};

use futures::{
    StreamExt,
    channel::oneshot,
    executor::block_on,
    future::{self, Either},
    stream,
};
use rayon::{ThreadPool, prelude::*};
use tokio::{runtime::Handle, sync::watch, task::coop::unconstrained};

use super::{
    cache::{ChunkCache, Loaded},
    request::{ChunkTask, Request},
};
use crate::{
    Block, Error, ErrorKind, Result, Volume,
    source::{
        Chunk, ChunkIndex, EncodedChunk,
        output::{OutputBlock, OutputPart},
    },
};

/// Enough to hide a remote store's latency.
pub(crate) const CHUNKS_AT_ONCE: usize = 128;
/// Larger copies are shared among workers.
const TASK_BYTES: usize = 128 << 10;

pub(super) struct Gatherer {
    pub cache: ChunkCache,
    pub workers: ThreadPool,
    pub runtime: Handle,
    /// How many [`Interruption`](crate::Interruption)s are alive.
    pub interruptions: watch::Sender<usize>,
}

impl Gatherer {
    pub fn is_interrupted(&self) -> bool {
        *self.interruptions.borrow() > 0
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut interruptions = self.interruptions.subscribe();
        let interrupted = pin!(interruptions.wait_for(|&count| count > 0));
        match future::select(interrupted, pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((outcome, _)) => Some(outcome),
        }
    }

    /// Writes each block to its buffer in C order, and blocks the calling thread meanwhile.
    pub fn gather<'a>(
        &self,
        blocks: Vec<(Volume, Block)>,
        buffers: impl Iterator<Item = &'a mut [u8]>,
    ) -> Vec<Result<()>> {
        let mut request = Request::new(blocks, true);
        let mut outputs = request.outputs(buffers);
        if request.is_remote() {
            block_on(unconstrained(self.copy_remote(&request, &mut outputs)));
        }
        self.workers.install(|| self.copy_local(&request, &mut outputs));
        request.outcomes()
    }

    fn copy_local(&self, request: &Request, outputs: &mut [OutputBlock]) {
        request.fill_margins(outputs, false);
        request.tasks(false).into_par_iter().with_max_len(1).for_each(|task| {
            let copy = |chunk| self.copy_in_parallel(&task, &chunk, outputs);
            request.record(&task, self.load_local(&task).and_then(copy));
        });
    }

    pub fn load_local(&self, task: &ChunkTask) -> Result<Loaded> {
        let decode = |encoded| future::ready(decode(encoded));
        block_on(self.cache.load(&task.volume, task.index, task.is_kept, decode))
    }

    /// Awaits a chunk's bytes, and has a worker decode them.
    pub async fn load_remote(
        &self,
        volume: &Volume,
        index: ChunkIndex,
        is_kept: bool,
    ) -> Result<Loaded> {
        self.cache.load(volume, index, is_kept, |encoded| self.decode_on_worker(encoded)).await
    }

    async fn decode_on_worker(&self, encoded: EncodedChunk) -> Result<Chunk> {
        let (reply, decoded) = oneshot::channel();
        self.workers.spawn(move || drop(reply.send(decode(encoded))));
        decoded.await.map_err(|error| Error::caused_by(ErrorKind::Cancelled, error))?
    }

    pub async fn copy_remote(&self, request: &Request, outputs: &mut [OutputBlock<'_>]) {
        request.fill_margins(outputs, true);
        let (mut tasks, mut loading) =
            (request.tasks(true).into_iter(), stream::FuturesUnordered::new());
        loop {
            for task in tasks.by_ref().take(CHUNKS_AT_ONCE - loading.len()) {
                loading.push(async move {
                    (self.load_remote(&task.volume, task.index, task.is_kept).await, task)
                });
            }
            let Some((chunk, task)) = loading.next().await else { return };
            let copy = |chunk| self.copy(&task, &chunk, &mut task.parts(outputs));
            request.record(&task, chunk.and_then(copy));
        }
    }

    fn copy_in_parallel(
        &self,
        task: &ChunkTask,
        chunk: &Loaded,
        outputs: &[OutputBlock],
    ) -> Result<()> {
        let mut parts = task.parts(outputs);
        // A worker that waits for others takes up new tasks, and would pile up decoded chunks.
        if matches!(chunk, Loaded::Decoded(_)) {
            return self.copy(task, chunk, &mut parts);
        }
        let voxel_size = task.volume.info().data_type.size();
        let mut slabs: Vec<OutputPart> = Vec::with_capacity(parts.len());
        for part in parts {
            let [channels, _, height, width] = part.block().shape;
            let depth = TASK_BYTES / (channels * height * width * voxel_size);
            slabs.extend(part.split([channels, depth, height, width]));
        }
        // Parts at one depth share their reads.
        let is_level = |a: &OutputPart, b: &OutputPart| a.block().origin[1] == b.block().origin[1];
        let layers: Vec<_> = slabs.chunk_by_mut(is_level).collect();
        layers.into_par_iter().try_for_each(|layer| self.copy(task, chunk, layer))
    }

    pub fn copy(&self, task: &ChunkTask, chunk: &Loaded, parts: &mut [OutputPart]) -> Result<()> {
        let (cell, voxel_size) = (task.cell(), task.volume.info().data_type.size());
        let mut copy_from = |bytes: &[u8], layout| {
            parts.iter_mut().for_each(|part| part.copy(bytes, layout, &cell));
        };
        match chunk {
            Loaded::Decoded(chunk) | Loaded::Resident(chunk) => {
                copy_from(&chunk.bytes, chunk.layout)
            }
            Loaded::Mapped(mapping, layout) => mapping.read(|bytes| copy_from(bytes, *layout))?,
            Loaded::InFile(chunk) => {
                let voxels: usize = parts.iter().map(|part| part.block().voxels()).sum();
                self.cache.note_fetched(voxels * voxel_size);
                chunk.copy(cell, voxel_size, parts)?;
            }
        }
        Ok(())
    }
}

/// A panic in a library's decoder fails its chunk. On a worker it would end the process.
pub(super) fn decode(encoded: EncodedChunk) -> Result<Chunk> {
    catch_unwind(AssertUnwindSafe(|| encoded.decode()))
        .unwrap_or_else(|_| Err(Error::corrupt("its decoder failed")))
}

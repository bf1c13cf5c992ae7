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

use crate::{
    Block, Result, Volume,
    cache::{ChunkCache, Loaded},
    chunk::{Canvas, Chunk, Patch},
    codec::Encoded,
    request::{Job, Request},
};

/// Enough to hide a remote store's latency.
pub(crate) const CHUNKS_AT_ONCE: usize = 128;
/// Larger copies are shared among workers.
const TASK_BYTES: usize = 128 << 10;

pub(crate) struct Gatherer {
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
        let mut request = Request::new(blocks);
        let mut canvases = request.canvases(buffers);
        if request.is_remote() {
            block_on(unconstrained(self.copy_remote(&request, &mut canvases)));
        }
        self.workers.install(|| self.copy_local(&request, &mut canvases));
        request.outcomes()
    }

    fn copy_local(&self, request: &Request, canvases: &mut [Canvas]) {
        request.fill_margins(canvases, false);
        request.jobs(false).into_par_iter().with_max_len(1).for_each(|job| {
            let copy = |chunk| self.copy_in_parallel(&job, &chunk, canvases);
            request.note(&job, self.load_local(&job).and_then(copy));
        });
    }

    pub fn load_local(&self, job: &Job) -> Result<Loaded, String> {
        block_on(self.cache.load(&job.volume, job.index, |encoded| future::ready(decode(encoded))))
    }

    pub async fn decode_on_worker(&self, encoded: Encoded) -> Result<Chunk, String> {
        let (reply, decoded) = oneshot::channel();
        self.workers.spawn(move || drop(reply.send(decode(encoded))));
        decoded.await.map_err(|error| error.to_string())?
    }

    pub async fn copy_remote(&self, request: &Request, canvases: &mut [Canvas<'_>]) {
        request.fill_margins(canvases, true);
        let decode_on_worker = |encoded| self.decode_on_worker(encoded);
        let (mut jobs, mut loading) =
            (request.jobs(true).into_iter(), stream::FuturesUnordered::new());
        loop {
            for job in jobs.by_ref().take(CHUNKS_AT_ONCE - loading.len()) {
                loading.push(async move {
                    (self.cache.load(&job.volume, job.index, decode_on_worker).await, job)
                });
            }
            let Some((chunk, job)) = loading.next().await else { return };
            let copy = |chunk| self.copy(&job, &chunk, &mut job.patches(canvases));
            request.note(&job, chunk.and_then(copy));
        }
    }

    fn copy_in_parallel(
        &self,
        job: &Job,
        chunk: &Loaded,
        canvases: &[Canvas],
    ) -> Result<(), String> {
        let mut patches = job.patches(canvases);
        // A worker that waits for others takes up new jobs, and would pile up decoded chunks.
        if matches!(chunk, Loaded::Decoded(_)) && job.volume.source.resident().is_none() {
            return self.copy(job, chunk, &mut patches);
        }
        let voxel_size = job.volume.info().data_type.size();
        let mut slabs: Vec<Patch> = Vec::with_capacity(patches.len());
        for patch in patches {
            let [channels, _, height, width] = patch.part().shape;
            let depth = TASK_BYTES / (channels * height * width * voxel_size);
            slabs.extend(patch.split([channels, depth, height, width]));
        }
        // Patches at one depth share their reads.
        let is_level = |a: &Patch, b: &Patch| a.part().origin[1] == b.part().origin[1];
        let layers: Vec<_> = slabs.chunk_by_mut(is_level).collect();
        layers.into_par_iter().try_for_each(|layer| self.copy(job, chunk, layer))
    }

    pub fn copy(&self, job: &Job, chunk: &Loaded, patches: &mut [Patch]) -> Result<(), String> {
        let (cell, voxel_size) = (job.cell(), job.volume.info().data_type.size());
        match chunk {
            Loaded::Decoded(chunk) => {
                let mut copy = || {
                    patches
                        .iter_mut()
                        .for_each(|patch| patch.copy(&chunk.bytes, chunk.layout, &cell))
                };
                match job.volume.source.mapping() {
                    Some(mapping) => mapping.guard(copy)?,
                    None => copy(),
                }
                Ok(())
            }
            Loaded::InFile(chunk) => {
                let voxels: usize = patches.iter().map(|patch| patch.part().voxels()).sum();
                self.cache.note_fetched(voxels * voxel_size);
                chunk.copy(cell, voxel_size, patches).map_err(|error| error.to_string())
            }
        }
    }
}

/// A panic in a library's decoder fails its chunk. On a worker it would end the process.
fn decode(encoded: Encoded) -> Result<Chunk, String> {
    catch_unwind(AssertUnwindSafe(|| encoded.decode())).unwrap_or(Err("its decoder failed".into()))
}

//! Copies blocks out of chunks, loading each chunk once.
//!
//! A worker takes a local chunk from its file to the buffers without handing it on. A remote chunk
//! is awaited among many others, and only its decoding goes to a worker.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use futures::{StreamExt, channel::oneshot, executor::block_on, future, stream};
use rayon::{ThreadPool, prelude::*};
use tokio::{runtime::Handle, task::coop::unconstrained};

use crate::{
    Block, Error, Result, Volume,
    cache::{ChunkCache, Loaded},
    chunk::{Canvas, Chunk, Patch},
    codec::Encoded,
    source::ChunkIndex,
};

/// Enough to hide a remote store's latency.
const CHUNKS_AT_ONCE: usize = 128;
/// Larger copies are shared among workers.
const TASK_BYTES: usize = 512 << 10;

/// Memory that blocks are gathered into on other threads.
#[doc(hidden)]
pub trait Buffers: Send + 'static {
    /// A buffer for each block, at least as long as it.
    fn buffers(&mut self) -> impl Iterator<Item = &mut [u8]>;
}

pub(crate) struct Gatherer {
    pub cache: ChunkCache,
    pub workers: ThreadPool,
    pub runtime: Handle,
}

/// Blocks, and how each has fared. A chunk that cannot be read fails only the blocks that touch it.
struct Request {
    blocks: Vec<(Volume, Block)>,
    failures: Vec<OnceLock<Error>>,
}

/// A chunk, and the numbers of the blocks that touch it.
struct Job<'a> {
    volume: &'a Volume,
    index: ChunkIndex,
    blocks: Vec<usize>,
}

impl Gatherer {
    /// Writes each block to its buffer in C order, and blocks the calling thread meanwhile.
    pub fn gather<'a>(
        &self,
        blocks: Vec<(Volume, Block)>,
        buffers: impl Iterator<Item = &'a mut [u8]>,
    ) -> Vec<Result<()>> {
        let request = Request::new(blocks);
        let mut canvases = request.canvases(buffers);
        if request.is_remote() {
            block_on(unconstrained(self.copy_remote(&request, &mut canvases)));
        }
        self.workers.install(|| self.copy_local(&request, &mut canvases));
        request.outcomes()
    }

    /// Starts to do the same on other threads. The sender is dropped if the reader is.
    pub fn spawn<B: Buffers>(
        self: Arc<Self>,
        blocks: Vec<(Volume, Block)>,
        mut buffers: B,
    ) -> oneshot::Receiver<(B, Vec<Result<()>>)> {
        let (request, (reply, gathered)) = (Request::new(blocks), oneshot::channel());
        let finish = |this: Arc<Self>, request: Request, mut buffers: B| {
            Arc::clone(&this).workers.spawn(move || {
                if !reply.is_canceled() {
                    this.copy_local(&request, &mut request.canvases(buffers.buffers()));
                    let _ = reply.send((buffers, request.outcomes()));
                }
            });
        };
        if request.is_remote() {
            self.runtime.clone().spawn(async move {
                let mut canvases = request.canvases(buffers.buffers());
                self.copy_remote(&request, &mut canvases).await;
                finish(self, request, buffers);
            });
        } else {
            finish(self, request, buffers);
        }
        gathered
    }

    fn copy_local(&self, request: &Request, canvases: &mut [Canvas]) {
        request.fill_margins(canvases, false);
        request.jobs(false).into_par_iter().with_max_len(1).for_each(|job| {
            let decode = |encoded| future::ready(decode(encoded));
            let chunk = block_on(self.cache.load(job.volume, job.index, decode));
            request
                .note(&job, chunk.and_then(|chunk| self.copy_in_parallel(&job, &chunk, canvases)));
        });
    }

    pub async fn decode_on_worker(&self, encoded: Encoded) -> Result<Chunk, String> {
        let (reply, decoded) = oneshot::channel();
        self.workers.spawn(move || drop(reply.send(decode(encoded))));
        decoded.await.map_err(|error| error.to_string())?
    }

    async fn copy_remote(&self, request: &Request, canvases: &mut [Canvas<'_>]) {
        request.fill_margins(canvases, true);
        let decode_on_worker = |encoded| self.decode_on_worker(encoded);
        let (mut jobs, mut loading) =
            (request.jobs(true).into_iter(), stream::FuturesUnordered::new());
        loop {
            for job in jobs.by_ref().take(CHUNKS_AT_ONCE - loading.len()) {
                loading.push(async move {
                    (self.cache.load(job.volume, job.index, decode_on_worker).await, job)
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

    fn copy(&self, job: &Job, chunk: &Loaded, patches: &mut [Patch]) -> Result<(), String> {
        let (cell, voxel_size) = (job.cell(), job.volume.info().data_type.size());
        match chunk {
            Loaded::Decoded(chunk) => {
                patches.iter_mut().for_each(|patch| patch.copy(&chunk.bytes, chunk.layout, &cell));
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

impl Request {
    fn new(blocks: Vec<(Volume, Block)>) -> Self {
        Self { failures: vec![OnceLock::new(); blocks.len()], blocks }
    }

    fn is_remote(&self) -> bool {
        self.blocks.iter().any(|(volume, _)| volume.is_remote())
    }

    fn canvases<'a>(&self, mut buffers: impl Iterator<Item = &'a mut [u8]>) -> Vec<Canvas<'a>> {
        let canvas = |(volume, block): &(Volume, Block)| {
            let buffer = buffers.next().expect("each block has a buffer");
            Canvas::new(*block, volume.info().data_type.size(), buffer)
        };
        self.blocks.iter().map(canvas).collect()
    }

    /// Fills the blocks that reach outside their array, before chunks overwrite what is inside.
    fn fill_margins(&self, canvases: &mut [Canvas], is_remote: bool) {
        for ((volume, block), canvas) in self.blocks.iter().zip(canvases) {
            let info = volume.info();
            if volume.is_remote() == is_remote && block.intersect(&info.bounds()) != Some(*block) {
                canvas.fill(&info.fill);
            }
        }
    }

    fn jobs(&self, is_remote: bool) -> Vec<Job<'_>> {
        let mut jobs = BTreeMap::new();
        for (number, (volume, block)) in self.blocks.iter().enumerate() {
            let info = volume.info();
            let inside =
                block.intersect(&info.bounds()).filter(|_| volume.is_remote() == is_remote);
            for index in inside.iter().flat_map(|inside| inside.cells(info.chunk_shape)) {
                let job = Job { volume, index, blocks: Vec::new() };
                jobs.entry((volume.id(), index)).or_insert(job).blocks.push(number);
            }
        }
        jobs.into_values().collect()
    }

    fn note(&self, job: &Job, outcome: Result<(), String>) {
        let Err(reason) = outcome else { return };
        let location = job.volume.info().location.clone();
        let error =
            Error::Chunk { location, chunk: job.volume.source.chunk_name(job.index), reason };
        job.blocks.iter().for_each(|&number| drop(self.failures[number].set(error.clone())));
    }

    fn outcomes(self) -> Vec<Result<()>> {
        self.failures.into_iter().map(|failure| failure.into_inner().map_or(Ok(()), Err)).collect()
    }
}

impl Job<'_> {
    fn cell(&self) -> Block {
        Block::cell(self.index, self.volume.info().chunk_shape)
    }

    fn patches<'a>(&self, canvases: &'a [Canvas]) -> Vec<Patch<'a>> {
        // Chunks on the array's edge are stored whole, and their padding is not the fill value.
        let inside = self.cell().intersect(&self.volume.info().bounds());
        // SAFETY: a request has one job for each chunk, each job asks once, and chunks do not overlap.
        self.blocks
            .iter()
            .filter_map(|&number| unsafe { canvases[number].patch(inside?) })
            .collect()
    }
}

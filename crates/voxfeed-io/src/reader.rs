use std::{num::NonZero, path::Path, sync::Arc, thread, time::Duration};

use bytemuck::allocation::try_zeroed_vec;
use futures::FutureExt;
use rayon::ThreadPoolBuilder;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::{
    Block, Buffers, CacheCounts, Error, Interruption, Result, Volume, background,
    cache::ChunkCache,
    gather::Gatherer,
    packed::{self, Order, Parcel},
};

/// These threads only wait and plan, so a few serve any number of workers.
const MAX_ASYNC_THREADS: usize = 8;
/// A thread that is stuck in a user's code for longer is left to end by itself.
const PATIENCE: Duration = Duration::from_millis(500);

/// Reads blocks of volumes into host memory, on threads of its own that end when it is dropped.
///
/// Clones share the threads and the cache.
#[derive(Clone)]
pub struct Reader {
    _runtime: Arc<AsyncThreads>,
    gatherer: Arc<Gatherer>,
}

/// Settings for a [`Reader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ReaderBuilder {
    workers: usize,
    cache_bytes: usize,
}

impl ReaderBuilder {
    const MAX_WORKERS: usize = 1024;

    /// How many threads read, decode and copy chunks, from 1 to 1,024. The default is the number of cores.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = workers;
        self
    }

    /// The budget for decoded chunks in host memory. The default is 512 MiB.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Starts the reader's threads.
    pub fn build(self) -> Result<Reader> {
        if !(1..=Self::MAX_WORKERS).contains(&self.workers) {
            let reason = format!("{} is not between 1 and {}", self.workers, Self::MAX_WORKERS);
            return Err(Error::invalid("workers", reason));
        }
        let runtime = Builder::new_multi_thread()
            .thread_name("voxfeed-async")
            .worker_threads(self.workers.min(MAX_ASYNC_THREADS))
            .enable_all()
            .build()
            .map_err(|cause| Error::io(Path::new("I/O threads"), cause))?;
        let workers = ThreadPoolBuilder::new()
            .thread_name(|_| "voxfeed-worker".into())
            .num_threads(self.workers)
            .build()
            .map_err(|cause| Error::invalid("workers", cause))?;
        let cache = ChunkCache::new(self.cache_bytes);
        let gatherer = Arc::new(Gatherer {
            cache,
            workers,
            runtime: runtime.handle().clone(),
            interruptions: Default::default(),
        });
        Ok(Reader { _runtime: Arc::new(AsyncThreads(Some(runtime))), gatherer })
    }
}

impl Reader {
    /// The default settings.
    pub fn builder() -> ReaderBuilder {
        ReaderBuilder {
            workers: thread::available_parallelism().map_or(1, NonZero::get),
            cache_bytes: 512 << 20,
        }
    }

    /// The lookups of the cache of decoded chunks. Uncompressed local chunks bypass it.
    pub fn cache_counts(&self) -> CacheCounts {
        self.gatherer.cache.counts()
    }

    /// The stored bytes that were taken from files, servers and the disk cache.
    pub fn fetched_bytes(&self) -> u64 {
        self.gatherer.cache.fetched_bytes()
    }

    /// The voxels of `block` in C order and the stored type. Outside the array they are its fill value.
    pub fn read(&self, volume: &Volume, block: Block) -> Result<Vec<u8>> {
        let info = volume.info();
        let too_large = |()| {
            let shape = info.axes.select(block.shape);
            Error::invalid(&info.location, format!("a box of {shape:?} does not fit in memory"))
        };
        let mut voxels = try_zeroed_vec(byte_length(volume, block)).map_err(too_large)?;
        self.read_into(&[(volume, block)], &mut voxels)?;
        Ok(voxels)
    }

    /// Copies `blocks`, one after the other, straight from their chunks into `out`.
    ///
    /// `out` must be as long as the blocks together. After an error its contents are unspecified.
    pub fn read_into(&self, blocks: &[(&Volume, Block)], mut out: &mut [u8]) -> Result<()> {
        let lengths = || blocks.iter().map(|&(volume, block)| byte_length(volume, block));
        let needed = lengths().fold(0, usize::saturating_add);
        if out.len() != needed {
            let reason = format!("it has {} bytes, but the blocks take {needed}", out.len());
            return Err(Error::invalid("the buffer", reason));
        }
        let buffers = lengths().map_while(|length| out.split_off_mut(..length));
        let blocks = blocks.iter().map(|&(volume, block)| (volume.clone(), block)).collect();
        self.gatherer.gather(blocks, buffers).into_iter().collect()
    }

    /// The chunks of `volume` that exist, cut to its bounds, in no particular order.
    ///
    /// A local Zarr array's folder is listed. Elsewhere, every chunk is asked for.
    pub fn stored_chunks<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = Result<Block>> {
        self.gatherer.stored_chunks(volume)
    }

    /// Cancels what was [started](Self::start), also if it waits for a server.
    #[doc(hidden)]
    pub fn interrupt(&self) -> Interruption {
        Interruption::new(Arc::clone(&self.gatherer))
    }

    /// Starts to copy each block into its buffer, and yields the buffers with how each block fared:
    /// an error, or whether it has a NaN or an infinity. It yields `None` if the reader is dropped first.
    #[doc(hidden)]
    pub fn start<B: Buffers>(
        &self,
        blocks: Vec<(Volume, Block)>,
        buffers: B,
    ) -> impl Future<Output = Option<(B, Vec<Result<bool>>)>> + Send + use<B> {
        background::start(Arc::clone(&self.gatherer), blocks, buffers).map(Result::ok)
    }

    /// Starts to read the chunks of `order` into `buffer`, as they are stored. It yields `None` if
    /// the reader is dropped or interrupted first.
    #[doc(hidden)]
    pub fn start_parcel<B: AsMut<[u8]> + Send + 'static>(
        &self,
        order: Order,
        buffer: B,
    ) -> impl Future<Output = Option<Parcel<B>>> + Send + use<B> {
        packed::start(Arc::clone(&self.gatherer), order, buffer).map(Result::ok)
    }

    /// The runtime on which the reader waits for remote chunks.
    #[doc(hidden)]
    pub fn runtime(&self) -> &Handle {
        &self.gatherer.runtime
    }
}

fn byte_length(volume: &Volume, block: Block) -> usize {
    block.voxels().saturating_mul(volume.info().data_type.size())
}

/// `None` only during `drop`.
struct AsyncThreads(Option<Runtime>);

impl Drop for AsyncThreads {
    fn drop(&mut self) {
        let Some(runtime) = self.0.take() else { return };
        match Handle::try_current() {
            // tokio forbids waiting for one runtime inside another.
            Ok(_) => runtime.shutdown_background(),
            Err(_) => runtime.shutdown_timeout(PATIENCE),
        }
    }
}

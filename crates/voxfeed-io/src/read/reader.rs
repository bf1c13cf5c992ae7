use std::{
    iter,
    num::NonZero,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures::FutureExt;
use itertools::Itertools;
use rayon::ThreadPoolBuilder;
use tokio::runtime::{Builder, Handle, Runtime};

use super::{
    Buffers, Contents, DecodeCounts, Inflation, Interruption, ahead, background,
    cache::ChunkCache,
    compressed::{self, ChunkGroup, FetchedGroup},
    gather::Gatherer,
    request::{ChunkTask, Request},
};
use crate::{Block, CacheCounts, Error, ErrorKind, Result, Volume, buffer::zeroed, sync::lock};

/// These threads only wait and plan, so a few serve any number of workers.
const MAX_ASYNC_THREADS: usize = 8;
/// A thread that is stuck in a user's code for longer is left to end by itself.
const PATIENCE: Duration = Duration::from_millis(500);

/// Reads blocks of volumes into host memory, on threads of its own that end when it is dropped.
///
/// Clones share the threads and the cache.
#[derive(Clone)]
pub struct Reader {
    runtime: Arc<AsyncThreads>,
    gatherer: Arc<Gatherer>,
}

/// Settings for a [`Reader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ReaderBuilder {
    workers: usize,
    cache_bytes: usize,
    revisits: bool,
}

impl ReaderBuilder {
    const MAX_WORKERS: usize = 1024;

    /// How many threads read, decode and copy chunks, from 1 to 1,024. The default is the number of cores.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = workers;
        self
    }

    /// The budget for decoded chunks in host memory. The default is 512 MiB.
    ///
    /// The indices of shards take a further sixteenth of this, and at least 4 MiB.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Says that volumes will be read again and again, as in training. A compressed scan for which
    /// the cache has no free room then goes to a scratch file at its first read, and not its second.
    pub fn revisits(mut self, revisits: bool) -> Self {
        self.revisits = revisits;
        self
    }

    /// Starts the reader's threads.
    ///
    /// # Errors
    ///
    /// If the number of workers is out of range, or the threads cannot be started.
    pub fn build(self) -> Result<Reader> {
        if !(1..=Self::MAX_WORKERS).contains(&self.workers) {
            let reason = format!("{} is not between 1 and {}", self.workers, Self::MAX_WORKERS);
            return Err(Error::invalid_input(reason).context("workers"));
        }
        let runtime = Builder::new_multi_thread()
            .thread_name("voxfeed-async")
            .worker_threads(self.workers.min(MAX_ASYNC_THREADS))
            .enable_all()
            .build()
            .map_err(|cause| Error::from(cause).context("I/O threads"))?;
        let workers = ThreadPoolBuilder::new()
            .thread_name(|_| "voxfeed-worker".into())
            .num_threads(self.workers)
            .build()
            .map_err(|cause| Error::caused_by(ErrorKind::Other, cause).context("workers"))?;
        let cache = ChunkCache::new(self.cache_bytes, self.revisits);
        let gatherer = Arc::new(Gatherer {
            cache,
            workers,
            runtime: runtime.handle().clone(),
            interruptions: Default::default(),
        });
        Ok(Reader { runtime: Arc::new(AsyncThreads(Some(runtime))), gatherer })
    }
}

impl Reader {
    /// Starts to build a reader, with the default settings.
    pub fn builder() -> ReaderBuilder {
        ReaderBuilder {
            workers: thread::available_parallelism().map_or(1, NonZero::get),
            cache_bytes: 512 << 20,
            revisits: false,
        }
    }

    /// The hits and misses of the cache of decoded chunks. Uncompressed local chunks bypass it.
    pub fn cache_counts(&self) -> CacheCounts {
        self.gatherer.cache.counts()
    }

    /// How often this reader has decoded chunks.
    pub fn decode_counts(&self) -> DecodeCounts {
        self.gatherer.cache.decode_counts()
    }

    /// The bytes of the decoded chunks that are in the cache now.
    pub fn cached_bytes(&self) -> usize {
        self.gatherer.cache.bytes()
    }

    /// The budget for decoded chunks.
    pub fn cache_budget(&self) -> usize {
        self.gatherer.cache.budget()
    }

    /// Changes the budget for decoded chunks, and drops those that no longer fit.
    pub fn resize_cache(&self, bytes: usize) {
        self.gatherer.cache.resize(bytes);
    }

    /// Whether the reader was told that volumes [will be read again](ReaderBuilder::revisits).
    pub fn revisits(&self) -> bool {
        self.gatherer.cache.revisits
    }

    /// How many stored bytes this reader has taken from files, servers and the disk cache.
    pub fn fetched_bytes(&self) -> u64 {
        self.gatherer.cache.fetched_bytes()
    }

    /// Reads the voxels of `block`, in C order and the stored type. Outside the array they are its fill value.
    ///
    /// # Errors
    ///
    /// If a chunk that the block touches cannot be read, or the block does not fit in memory.
    pub fn read(&self, volume: &Volume, block: Block) -> Result<Vec<u8>> {
        let info = volume.info();
        let too_large = |_| {
            let shape = info.axes.select(block.shape);
            let message = format!("a box of {shape:?} does not fit in memory");
            Error::new(ErrorKind::OutOfMemory, message).at(&info.location)
        };
        let mut voxels = zeroed(byte_length(volume, block)).map_err(too_large)?;
        self.read_into(&[(volume, block)], &mut voxels)?;
        Ok(voxels)
    }

    /// Copies `blocks`, one after the other, straight from their chunks into `out`.
    ///
    /// # Errors
    ///
    /// If `out` is not as long as the blocks together, or a chunk cannot be read. The contents of `out` are then unspecified.
    pub fn read_into(&self, blocks: &[(&Volume, Block)], mut out: &mut [u8]) -> Result<()> {
        let lengths = || blocks.iter().map(|&(volume, block)| byte_length(volume, block));
        let needed = lengths().fold(0, usize::saturating_add);
        if out.len() != needed {
            let reason = format!("it has {} bytes, but the blocks take {needed}", out.len());
            return Err(Error::invalid_input(reason).context("the buffer"));
        }
        let buffers = lengths().map_while(|length| out.split_off_mut(..length));
        let blocks = blocks.iter().map(|&(volume, block)| (volume.clone(), block)).collect();
        self.gatherer.gather(blocks, buffers).into_iter().collect()
    }

    /// The chunks of `volume` that exist, cut to its bounds, in no particular order.
    ///
    /// A local Zarr array's folder is listed. Elsewhere, every chunk is asked for.
    ///
    /// # Errors
    ///
    /// An item is an error if the array's folder cannot be listed, or a chunk cannot be asked for.
    pub fn stored_chunks<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = Result<Block>> {
        self.gatherer.stored_chunks(volume)
    }

    /// For each of `blocks`, whether any chunk of `volume` that it touches exists.
    ///
    /// # Errors
    ///
    /// If a chunk cannot be asked for.
    pub fn any_stored(&self, volume: &Volume, blocks: &[Block]) -> Result<Vec<bool>> {
        self.gatherer.any_stored(volume, blocks)
    }

    /// Whether no chunk of `region` exists. A failure counts as no, and reading then reports it.
    pub(crate) fn is_absent(&self, volume: &Volume, region: Block) -> bool {
        self.gatherer.is_absent(volume, region)
    }

    /// Starts to copy each block into its buffer on the reader's threads, and returns at once.
    ///
    /// The future gives the buffers back, with an outcome for each block: an error, or else what
    /// is in it. It gives `None` if the reader is dropped first. Reads finish in the
    /// order in which they were started.
    ///
    /// # Panics
    ///
    /// If `buffers` has too few buffers, or one is shorter than its block.
    pub fn start<B: Buffers>(
        &self,
        blocks: Vec<(Volume, Block)>,
        buffers: B,
    ) -> impl Future<Output = Option<(B, Vec<Result<Contents>>)>> + Send + use<B> {
        let request = Request::new(blocks, true);
        background::start(Arc::clone(&self.gatherer), request, buffers).map(Result::ok)
    }

    /// Does what [`start`](Self::start) does, for a caller who takes all that it needs of these blocks'
    /// chunks. The reader's cache then does not keep them.
    pub fn start_uncached<B: Buffers>(
        &self,
        blocks: Vec<(Volume, Block)>,
        buffers: B,
    ) -> impl Future<Output = Option<(B, Vec<Result<Contents>>)>> + Send + use<B> {
        let request = Request::new(blocks, false);
        background::start(Arc::clone(&self.gatherer), request, buffers).map(Result::ok)
    }

    /// Starts to load the chunks of `blocks` into the cache, unless it lacks more than `most_bytes` of
    /// them. A failure shows when they are read.
    pub fn load_ahead(&self, blocks: Vec<(Volume, Block)>, most_bytes: usize) {
        ahead::start(&self.gatherer, blocks, most_bytes);
    }

    /// Starts to inflate `volume` if it is a local file that is compressed as one stream, so that
    /// several such scans are inflated at once. Its voxels are kept at least while the result lives.
    ///
    /// A failure shows when the volume is read.
    pub fn inflate(&self, volume: &Volume) -> Option<Inflation> {
        volume.is_local_stream().then(|| background::inflate(&self.gatherer, volume))
    }

    /// Starts to [inflate](Self::inflate) `volume`, if it can be kept without displacing another.
    pub fn inflate_if_room(&self, volume: &Volume) {
        if volume.is_local_stream() && self.gatherer.cache.can_add(volume.stream_bytes()) {
            drop(self.inflate(volume));
        }
    }

    /// Starts to [inflate](Self::inflate) all `volumes` on two thirds of the workers. That ends when
    /// one would displace another, or the reader is dropped.
    pub fn inflate_all<'a>(&self, volumes: impl IntoIterator<Item = &'a Volume>) {
        let scans = volumes.into_iter().filter(|it| it.is_local_stream()).cloned().collect_vec();
        let (left, gatherer) = (Arc::new(Mutex::new(scans.into_iter())), &self.gatherer);
        for _ in 0..gatherer.workers.current_num_threads() * 2 / 3 {
            let (left, own, reader) =
                (Arc::clone(&left), Arc::clone(gatherer), Arc::downgrade(&self.runtime));
            gatherer.workers.spawn(move || {
                let goes_on = |scan: &Volume| {
                    reader.strong_count() > 0 && own.cache.can_add(scan.stream_bytes())
                };
                for scan in iter::from_fn(|| lock(&left).next()).take_while(goes_on) {
                    // A failure shows when the scan is read.
                    let _ = own.load_local(&ChunkTask::of_stream(scan));
                }
            });
        }
    }

    /// Starts to read the chunks of `group` into `buffer` without decoding them, and returns at once.
    ///
    /// The future gives `None` if the reader is dropped or interrupted first.
    pub fn start_compressed<B: AsMut<[u8]> + Send + 'static>(
        &self,
        group: ChunkGroup,
        buffer: B,
    ) -> impl Future<Output = Option<FetchedGroup<B>>> + Send + use<B> {
        compressed::start(Arc::clone(&self.gatherer), group, buffer).map(Result::ok)
    }

    /// Cancels the reads that were [started](Self::start), also those that wait for a server, and all
    /// further ones until the result is dropped.
    pub fn interrupt(&self) -> Interruption {
        Interruption::new(Arc::clone(&self.gatherer))
    }

    /// The tokio runtime on which the reader waits for remote chunks. A loader plans its batches there too.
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

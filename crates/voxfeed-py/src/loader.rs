//! The loader, and the iterator over one of its epochs.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Poll,
};

use futures::StreamExt;
use pyo3::prelude::*;
use voxfeed_loader::{BatchStream, Engine, Options, Shard, Tail};
use voxfeed_ops::pipeline;

use crate::{
    batch::Batch,
    dataset::{Dataset, MakeFeed},
    device,
    error::{Error, Result, guarded},
    pipeline::Pipeline,
    process::Local,
    wait,
    words::choose,
};

/// The keywords of `voxfeed.DataLoader` that never change, all of which are given.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    batch_size: usize,
    seed: u64,
    shuffle: bool,
    skip_failures: u64,
    valid_masks: bool,
    prefetch: Option<usize>,
    prefetch_bytes: Option<usize>,
    workers: Option<usize>,
    device_cache_bytes: Option<usize>,
    host_cache_bytes: Option<usize>,
}

impl Keywords {
    fn options(self) -> Options {
        let mut options = Options::default();
        (options.batch_size, options.seed) = (self.batch_size, self.seed);
        options.shuffle = self.shuffle;
        (options.skip_failures, options.valid_masks) = (self.skip_failures, self.valid_masks);
        options.prefetch = self.prefetch.unwrap_or(options.prefetch);
        options.prefetch_bytes = self.prefetch_bytes.unwrap_or(options.prefetch_bytes);
        options.workers = self.workers;
        options.device_cache_bytes = self.device_cache_bytes;
        options.host_cache_bytes = self.host_cache_bytes;
        options
    }
}

/// How an epoch is shared out: a rank with its world, unless the launcher gives them, and the tail.
#[derive(FromPyObject)]
struct Sharing(Option<(u32, u32)>, String);

impl Sharing {
    fn apply(self, options: &mut Options) -> Result<()> {
        let tails = [("uneven", Tail::Uneven), ("drop", Tail::Drop), ("pad", Tail::Pad)];
        options.shard = self.0.map(|(rank, world)| Shard::new(rank, world)).transpose()?;
        options.tail = choose("tail", &self.1, &tails)?;
        Ok(())
    }
}

/// All that outlives resuming. The engine has the caches.
#[derive(Clone)]
struct Parts {
    feed: MakeFeed,
    engine: Arc<Engine>,
    pipeline: pipeline::Pipeline,
    options: Options,
}

struct Running {
    loader: voxfeed_loader::Loader<Batch>,
    parts: Parts,
}

impl Parts {
    fn start(self) -> Result<Arc<Running>> {
        let feed = (self.feed)(Arc::clone(&self.engine), self.pipeline.clone())?;
        let loader = voxfeed_loader::Loader::new(feed, self.options.clone())?;
        Ok(Arc::new(Running { loader, parts: self }))
    }
}

#[pyclass(frozen)]
pub struct Loader(Threaded<Arc<Running>>);

impl Loader {
    fn running(&self) -> Result<Arc<Running>> {
        Ok(Arc::clone(&*self.0.lock()?))
    }
}

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        pipeline: &Pipeline,
        device: String,
        keywords: Keywords,
        sharing: Sharing,
    ) -> Result<Self> {
        let (feed, pipeline) = (Arc::clone(dataset.feed.get()?), pipeline.0.clone());
        let mut options = keywords.options();
        sharing.apply(&mut options)?;
        let running = wait::run(py, move || {
            let engine = Arc::new(
                Engine::new(&device::for_kernels(&device)?, &options)?.finishing_on_cubecl_thread(),
            );
            Parts { feed, engine, pipeline, options }.start()
        })?;
        Ok(Self(Threaded::new(running)))
    }

    /// Goes on from the `state` in JSON. If that fails, nothing has changed.
    fn resume(&self, py: Python<'_>, state: &str, sharing: Sharing) -> Result<()> {
        let mut parts = self.running()?.parts.clone();
        let unreadable = |error| Error::invalid(format!("it is no state of a loader: {error}"));
        parts.options.resume = Some(serde_json::from_str(state).map_err(unreadable)?);
        sharing.apply(&mut parts.options)?;
        let resumed = wait::run(py, || parts.start())?;
        *self.0.lock()? = resumed;
        Ok(())
    }

    fn state(&self, py: Python<'_>) -> Result<String> {
        let running = self.running()?;
        // The first state reads a few voxels.
        let state = wait::run(py, move || Ok(running.loader.state()))?;
        Ok(serde_json::to_string(&state).expect("its keys are text"))
    }

    fn batches(&self) -> Result<u64> {
        let Running { loader, parts } = &*self.running()?;
        guarded(|| Ok(loader.samples().div_ceil(parts.options.batch_size as u64)))
    }

    fn next_epoch(&self) -> Result<u64> {
        Ok(self.running()?.loader.next_epoch())
    }

    fn statistics(&self) -> Result<String> {
        guarded(|| Ok(self.running()?.loader.statistics().to_string()))
    }

    fn start_epoch(&self) -> Result<Epoch> {
        let Running { loader, parts } = &*self.running()?;
        let batches = guarded(|| Ok(Threaded::new(loader.iter().into_stream())))?;
        Ok(Epoch { batches, held_bytes: parts.options.prefetch_bytes })
    }
}

#[pyclass(frozen)]
pub struct Epoch {
    batches: Threaded<BatchStream<Batch>>,
    /// The budget for batches that were dropped while the consumer's kernels were still queued.
    held_bytes: usize,
}

#[pymethods]
impl Epoch {
    fn next(&self, py: Python<'_>) -> Result<Option<Batch>> {
        wait::for_consumer(py, self.held_bytes)?;
        let next = wait::until(py, |task| match self.batches.lock() {
            Ok(mut batches) => batches.poll_next_unpin(task).map(Ok),
            Err(forked) => Poll::Ready(Err(forked)),
        });
        Ok(next??.transpose()?)
    }
}

/// Something that joins threads when it is dropped, and so releases the GIL for that.
struct Threaded<T: Send>(Local<Mutex<T>>);

impl<T: Send> Threaded<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(value).into())
    }

    /// The GIL is held meanwhile, so never wait with the lock.
    fn lock(&self) -> Result<MutexGuard<'_, T>> {
        Ok(self.0.get()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T: Send> Drop for Threaded<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        Python::try_attach(|py| py.detach(|| drop(value)));
    }
}

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
};

use crossbeam_channel::{Receiver, Sender};
use tokio::{runtime::Handle, task::AbortHandle};
use voxfeed_io::{Reader, ReaderBuilder};
use voxfeed_ops::{
    Arrays, Device,
    pipeline::Pipeline,
    sampler::{DEFAULT_CACHE_BYTES, Planner, Queue},
};

use crate::{
    Dataset, Error, Result,
    describe::describe,
    device_thread::{self, Message},
    order::Order,
};

const MAX_BATCH_SIZE: usize = 1 << 16;
const MAX_PREFETCH: usize = 1 << 10;

/// A loader's settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Samples per batch. The last batch of an epoch may have fewer.
    pub batch_size: usize,
    /// The root of all randomness.
    pub seed: u64,
    /// Whether each epoch has an order of its own.
    pub shuffle: bool,
    /// How many batches an iterator has under way or ready.
    pub prefetch: usize,
    /// The budget of the brick cache.
    pub device_cache_bytes: usize,
    /// The workers and the host's cache.
    pub reader: ReaderBuilder,
    /// What is done to each batch.
    pub pipeline: Pipeline,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            batch_size: 1,
            seed: 0,
            shuffle: false,
            prefetch: 4,
            device_cache_bytes: DEFAULT_CACHE_BYTES,
            reader: Reader::builder(),
            pipeline: Pipeline::new(),
        }
    }
}

impl Options {
    fn check(&self) -> Result<()> {
        for (name, value, most) in [
            ("batch_size", self.batch_size, MAX_BATCH_SIZE),
            ("prefetch", self.prefetch, MAX_PREFETCH),
        ] {
            if !(1..=most).contains(&value) {
                return Err(Error::Invalid(format!("{name}: {value} is not between 1 and {most}")));
            }
        }
        Ok(self.pipeline.check()?)
    }
}

/// A batch that the device has finished. Nothing writes to its arrays again.
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceBatch<T> {
    /// The sampled and transformed arrays.
    pub arrays: Arrays,
    /// Each sample's index in the dataset.
    pub indices: Vec<u64>,
    /// Each sample's own data.
    pub data: Vec<T>,
}

/// Prefetches batches of type `B` from a dataset. Dropping it stops its threads.
pub struct Loader<D: Dataset, B> {
    dataset: Arc<D>,
    options: Options,
    next_epoch: AtomicU64,
    planner: Planner,
    runtime: Handle,
    /// Bounded by the iterators, each of which has at most `prefetch` batches outstanding.
    messages: Sender<Message<D::Data, B>>,
    /// `None` only during `drop`.
    device_thread: Option<JoinHandle<()>>,
}

impl<D: Dataset, B: Send + 'static> Loader<D, B> {
    /// Starts the loader's threads. `finish` turns each batch into a `B`, on the device thread.
    pub fn new(
        dataset: D,
        device: &Device,
        options: Options,
        finish: impl Fn(DeviceBatch<D::Data>) -> Result<B> + Send + 'static,
    ) -> Result<Self> {
        options.check()?;
        let reader = options.reader.clone().build()?;
        let runtime = reader.runtime().clone();
        let (device, pipeline, cache_bytes) =
            (device.clone(), options.pipeline.clone(), options.device_cache_bytes);
        let (messages, inbox) = crossbeam_channel::unbounded();
        let (report, started) = crossbeam_channel::bounded(1);
        let run = move || {
            let queue = Queue::new(&device, reader, cache_bytes);
            let _ = report.send(queue.as_ref().map(Queue::planner).map_err(Clone::clone));
            if let Ok(queue) = queue {
                device_thread::serve(queue, &pipeline, &inbox, finish);
            }
        };
        let device_thread = thread::Builder::new()
            .name("voxfeed-device".into())
            .spawn(run)
            .map_err(|error| Error::Invalid(format!("cannot start the device thread: {error}")))?;
        Ok(Self {
            dataset: Arc::new(dataset),
            options,
            next_epoch: AtomicU64::new(0),
            planner: started.recv().map_err(|_| Error::Stopped)??,
            runtime,
            messages,
            device_thread: Some(device_thread),
        })
    }

    /// The dataset.
    pub fn dataset(&self) -> &D {
        &self.dataset
    }

    /// Starts the next epoch.
    pub fn iter(&self) -> Epoch<'_, D, B> {
        let Options { seed, shuffle, prefetch, .. } = self.options;
        let order = Order::new(
            self.dataset.len(),
            seed,
            self.next_epoch.fetch_add(1, Ordering::Relaxed),
            shuffle,
        );
        let mut epoch = Epoch { loader: self, order, requested: 0, pending: VecDeque::new() };
        (0..prefetch).for_each(|_| epoch.request_batch());
        epoch
    }
}

impl<D: Dataset, B> Drop for Loader<D, B> {
    fn drop(&mut self) {
        // Either fails only if the thread has panicked, which consumers were told.
        let _ = self.messages.send(Message::Stop);
        let _ = self.device_thread.take().map(JoinHandle::join);
    }
}

/// One pass over a dataset, in order. A batch that fails is an `Err`, and the next one follows it.
pub struct Epoch<'a, D: Dataset, B> {
    loader: &'a Loader<D, B>,
    order: Order,
    /// The samples that have been asked for.
    requested: u64,
    /// A channel per batch keeps the order, whichever batch is finished first.
    pending: VecDeque<(Receiver<Result<B>>, AbortHandle)>,
}

impl<D: Dataset, B: Send + 'static> Epoch<'_, D, B> {
    fn request_batch(&mut self) {
        let Loader { dataset, options, planner, runtime, messages, .. } = self.loader;
        let positions = self.requested
            ..self.order.len().min(self.requested.saturating_add(options.batch_size as u64));
        if positions.is_empty() {
            return;
        }
        self.requested = positions.end;
        let (dataset, order, planner, messages) =
            (Arc::clone(dataset), self.order, *planner, messages.clone());
        let (reply, batch) = crossbeam_channel::bounded(1);
        // A send fails if the consumer has gone, or the device thread; the consumer then reads `Stopped`.
        let task = runtime.spawn(async move {
            match describe(&*dataset, order, positions, planner).await {
                Ok(described) => drop(messages.send(Message::Batch(described, reply))),
                Err(error) => drop(reply.send(Err(error))),
            }
        });
        self.pending.push_back((batch, task.abort_handle()));
    }
}

impl<D: Dataset, B: Send + 'static> Iterator for Epoch<'_, D, B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        let (batch, _) = self.pending.pop_front()?;
        let batch = batch.recv().unwrap_or(Err(Error::Stopped));
        self.request_batch();
        Some(batch)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let unrequested =
            (self.order.len() - self.requested).div_ceil(self.loader.options.batch_size as u64);
        let remaining = unrequested as usize + self.pending.len();
        (remaining, Some(remaining))
    }
}

impl<D: Dataset, B: Send + 'static> ExactSizeIterator for Epoch<'_, D, B> {}

impl<D: Dataset, B> Drop for Epoch<'_, D, B> {
    fn drop(&mut self) {
        self.pending.iter().for_each(|(_, task)| task.abort());
    }
}

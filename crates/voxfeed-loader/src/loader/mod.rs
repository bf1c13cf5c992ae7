//! A loader, and the iterator over one of its epochs.

mod epoch;
pub(crate) mod lookahead;
mod shared_state;

use std::{
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

pub use epoch::{BatchStream, Epoch};

use self::shared_state::{Progress, SharedState};
use crate::{
    Error, Feed, Options, Result, Shard, State, Statistics, lock,
    order::{Order, Schedule, Slice},
    resume::RunIdentity,
};

/// Leaves room to count padding without overflow.
const MAX_SAMPLES: u64 = 1 << 62;

/// Prefetches the batches of a [`Feed`] in order, epoch after epoch, and knows how far it has come.
///
/// The loader's threads end when it and its iterators are dropped.
pub struct Loader<B> {
    shared: SharedState<B>,
    shard: Shard,
    slice: Slice,
    /// The range of the latest slice, which tells the last slice of a split how long the others
    /// are.
    latest_slice: Mutex<Option<Range<u64>>>,
    /// The run's identity is found at first need, because that reads voxels.
    run: Arc<OnceLock<RunIdentity>>,
}

impl<B: Send + 'static> Loader<B> {
    /// A loader of the batches of `feed`. Nothing is loaded before [`iter`](Self::iter).
    ///
    /// # Errors
    ///
    /// If an option is out of range, an epoch has more than 2^62 samples, the launcher's variables
    /// are broken, or the state to resume from belongs to another run.
    pub fn new(feed: Feed<B>, options: Options) -> Result<Self> {
        options.check()?;
        let len = feed.source.len();
        if len > MAX_SAMPLES {
            return Err(Error::OverLimit(format!("{len} samples are more than the limit of 2^62")));
        }
        let start = match &options.resume {
            Some(state) => (state.epoch(), state.cursor()),
            None => (options.first_epoch, 0),
        };
        let shard = options.shard.map_or_else(Shard::from_env, Ok)?;
        let progress = Progress { consumed: start, next: start, ..Progress::default() };
        let mut loader = Self {
            shared: SharedState {
                feed: Arc::new(feed.resuming(options.resume.as_ref())),
                options: Arc::new(options),
                progress: Arc::new(Mutex::new(progress)),
                statistics: Arc::default(),
            },
            shard,
            slice: Slice::whole(0),
            latest_slice: Mutex::default(),
            run: Arc::default(),
        };
        loader.slice = Slice::whole(loader.schedule(0).samples());
        if let Some(state) = &loader.shared.options.resume {
            state.check_belongs_to(loader.run())?;
        }
        Ok(loader)
    }

    /// Starts the next epoch or, after resuming, the rest of the saved one.
    pub fn iter(&self) -> Epoch<B> {
        let (epoch, cursor) = {
            let mut progress = lock(&self.shared.progress);
            let start = progress.next;
            let work = self
                .shared
                .feed
                .engine
                .as_ref()
                .map(|engine| Arc::clone(&engine.work))
                .unwrap_or_default();
            *progress = Progress { consumed: start, next: (start.0.wrapping_add(1), 0), work };
            start
        };
        let Options { seed, shuffle, .. } = *self.shared.options;
        let schedule = self.schedule(cursor);
        let order = Order::new(schedule.len, seed, epoch, shuffle);
        Epoch::new(self.shared.clone(), order, schedule, self.slice.portion(schedule))
    }

    /// How many samples the loader delivers in a whole epoch.
    pub fn samples(&self) -> u64 {
        self.slice.portion(self.schedule(0)).len()
    }

    /// The epoch that the next [`iter`](Self::iter) is in, counted from 0.
    pub fn next_epoch(&self) -> u64 {
        lock(&self.shared.progress).next.0
    }

    /// Where to resume after the batches that the latest iterator has delivered.
    pub fn state(&self) -> State {
        let (epoch, cursor) = lock(&self.shared.progress).consumed;
        State::new(epoch, cursor, self.run().clone())
    }

    /// The time per stage, the cache hits and the counts of samples so far.
    pub fn statistics(&self) -> Statistics {
        let work = *lock(&lock(&self.shared.progress).work);
        let reading = work.sampler.brick_wait;
        let (device, sampler) = (work.busy.saturating_sub(reading).max(work.waiting), work.sampler);
        Statistics { reading, device, sampler, ..*lock(&self.shared.statistics) }
    }

    /// A loader that delivers `range` of this one's samples in each epoch's order, and counts
    /// epochs on its own.
    ///
    /// Unless the tail is uneven, the slices of Burn's split have equally many whole batches.
    #[must_use]
    pub fn slice(&self, range: Range<u64>) -> Self {
        let previous = lock(&self.latest_slice).replace(range.clone());
        let slice = self.slice.part(self.schedule(0), range, previous);
        let progress = Arc::new(Mutex::new(lock(&self.shared.progress).clone()));
        let shared = SharedState { progress, statistics: Arc::default(), ..self.shared.clone() };
        self.derive(shared, slice)
    }

    /// A loader that shares this one's progress and statistics, but takes its batches from `feed`.
    #[must_use]
    pub fn fed_by(&self, feed: Feed<B>) -> Self {
        let feed = Arc::new(feed.resuming(self.shared.options.resume.as_ref()));
        self.derive(SharedState { feed, ..self.shared.clone() }, self.slice.clone())
    }

    fn derive(&self, shared: SharedState<B>, slice: Slice) -> Self {
        let (shard, run) = (self.shard, Arc::clone(&self.run));
        Self { shared, shard, slice, latest_slice: Mutex::default(), run }
    }

    fn schedule(&self, start: u64) -> Schedule {
        let (len, batch) = (self.shared.feed.source.len(), self.shared.options.batch_size as u64);
        Schedule { len, start, batch, shard: self.shard, tail: self.shared.options.tail }
    }

    fn run(&self) -> &RunIdentity {
        self.run.get_or_init(|| {
            let (source, hex) = (&self.shared.feed.source, |hash: u64| format!("{hash:016x}"));
            let fingerprint = source.fingerprint();
            RunIdentity {
                seed: self.shared.options.seed,
                shuffle: self.shared.options.shuffle,
                samples: source.len(),
                dataset: hex(fingerprint.settings()),
                voxels: fingerprint.voxels(&self.shared.feed.reader).map(hex),
                recipe: source.recipe(),
            }
        })
    }
}

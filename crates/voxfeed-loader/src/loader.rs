use std::{
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use crate::{
    Epoch, Feed, Options, Result, Shard, State, Statistics, engine::Work, error::ensure, lock,
    order::Order, schedule::Schedule, state::Run, window::Window,
};

/// Leaves room to count padding without overflow.
const MAX_SAMPLES: u64 = 1 << 62;

/// Prefetches the batches of a [`Feed`] in order, epoch after epoch, and knows how far it has come.
///
/// Its threads end when it and its iterators are dropped.
pub struct Loader<B> {
    pub(crate) feed: Arc<Feed<B>>,
    pub(crate) options: Arc<Options>,
    pub(crate) progress: Arc<Mutex<Progress>>,
    pub(crate) statistics: Arc<Mutex<Statistics>>,
    shard: Shard,
    window: Window,
    /// The range of its latest slice, which tells the last slice of a split how long the others are.
    latest_slice: Mutex<Option<Range<u64>>>,
    /// Found at first need, because it reads voxels.
    run: Arc<OnceLock<Run>>,
}

#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// The epoch and cursor after the last batch that was consumed.
    pub consumed: (u64, u64),
    /// Those at which the next iterator starts.
    pub next: (u64, u64),
    /// That of the engine which the latest iterator ran on.
    work: Arc<Mutex<Work>>,
}

impl<B: Send + 'static> Loader<B> {
    /// Checks the options, and a state to resume from.
    pub fn new(feed: Feed<B>, options: Options) -> Result<Self> {
        options.check()?;
        let len = feed.source.len();
        ensure(len <= MAX_SAMPLES, || format!("{len} samples are more than the limit of 2^62"))?;
        let start = match &options.resume {
            Some(state) => (state.epoch(), state.cursor()),
            None => (options.first_epoch, 0),
        };
        let mut loader = Self {
            feed: Arc::new(feed),
            progress: Arc::new(Mutex::new(Progress {
                consumed: start,
                next: start,
                ..Progress::default()
            })),
            statistics: Arc::default(),
            shard: options.shard.map_or_else(Shard::from_env, Ok)?,
            options: Arc::new(options),
            window: Window::whole(0),
            latest_slice: Mutex::default(),
            run: Arc::default(),
        };
        loader.window = Window::whole(loader.schedule(0).samples());
        if let Some(state) = &loader.options.resume {
            state.check_belongs_to(loader.run())?;
        }
        Ok(loader)
    }

    /// Starts the next epoch or, after resuming, the rest of the saved one.
    pub fn iter(&self) -> Epoch<B> {
        let (epoch, cursor) = {
            let mut progress = lock(&self.progress);
            let start = progress.next;
            let work = self
                .feed
                .engine
                .as_ref()
                .map(|engine| Arc::clone(&engine.work))
                .unwrap_or_default();
            *progress = Progress { consumed: start, next: (start.0.wrapping_add(1), 0), work };
            start
        };
        let Options { seed, shuffle, .. } = *self.options;
        let schedule = self.schedule(cursor);
        let order = Order::new(schedule.len, seed, epoch, shuffle);
        Epoch::new(self.share(), order, schedule, self.window.portion(schedule))
    }

    /// The samples that it delivers in a whole epoch.
    pub fn samples(&self) -> u64 {
        self.window.portion(self.schedule(0)).len()
    }

    /// The epoch that the next [`iter`](Self::iter) is in, counted from 0.
    pub fn next_epoch(&self) -> u64 {
        lock(&self.progress).next.0
    }

    /// Where to resume after the batches that its latest iterator has delivered.
    pub fn state(&self) -> State {
        let (epoch, cursor) = lock(&self.progress).consumed;
        State::new(epoch, cursor, self.run().clone())
    }

    /// What it has done so far.
    pub fn statistics(&self) -> Statistics {
        let work = *lock(&lock(&self.progress).work);
        let reading = work.sampler.brick_wait;
        let (device, sampler) = (work.busy.saturating_sub(reading).max(work.waiting), work.sampler);
        Statistics { reading, device, sampler, ..*lock(&self.statistics) }
    }

    /// A loader of `range` of its samples in each epoch's order, which counts epochs on its own.
    ///
    /// Unless the tail is uneven, the slices of Burn's split have equally many whole batches.
    #[must_use]
    pub fn slice(&self, range: Range<u64>) -> Self {
        let previous = lock(&self.latest_slice).replace(range.clone());
        let window = self.window.slice(self.schedule(0), range, previous);
        let progress = Arc::new(Mutex::new(lock(&self.progress).clone()));
        Self { window, progress, statistics: Arc::default(), ..self.share() }
    }

    /// The same loader, with its progress and statistics, but with batches from `feed`.
    #[must_use]
    pub fn fed_by(&self, feed: Feed<B>) -> Self {
        Self { feed: Arc::new(feed), ..self.share() }
    }

    fn share(&self) -> Self {
        Self {
            feed: Arc::clone(&self.feed),
            options: Arc::clone(&self.options),
            progress: Arc::clone(&self.progress),
            statistics: Arc::clone(&self.statistics),
            shard: self.shard,
            window: self.window.clone(),
            latest_slice: Mutex::default(),
            run: Arc::clone(&self.run),
        }
    }

    fn schedule(&self, start: u64) -> Schedule {
        let (len, batch) = (self.feed.source.len(), self.options.batch_size as u64);
        Schedule { len, start, batch, shard: self.shard, tail: self.options.tail }
    }

    fn run(&self) -> &Run {
        self.run.get_or_init(|| {
            let (source, hex) = (&self.feed.source, |hash: u64| format!("{hash:016x}"));
            let fingerprint = source.fingerprint();
            Run {
                seed: self.options.seed,
                shuffle: self.options.shuffle,
                samples: source.len(),
                dataset: hex(fingerprint.settings()),
                voxels: fingerprint.voxels(&self.feed.reader).map(hex),
                recipe: source.recipe(),
            }
        })
    }
}

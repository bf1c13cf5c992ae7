use std::sync::{Arc, Mutex};

use crate::{Feed, Options, Statistics, engine::DeviceStatistics};

/// What a loader has in common with its iterators.
pub(super) struct SharedState<B> {
    pub feed: Arc<Feed<B>>,
    pub options: Arc<Options>,
    pub progress: Arc<Mutex<Progress>>,
    pub statistics: Arc<Mutex<Statistics>>,
}

// A derive would ask for `B: Clone`.
impl<B> Clone for SharedState<B> {
    fn clone(&self) -> Self {
        Self {
            feed: Arc::clone(&self.feed),
            options: Arc::clone(&self.options),
            progress: Arc::clone(&self.progress),
            statistics: Arc::clone(&self.statistics),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Progress {
    /// The epoch and cursor after the last batch that was consumed.
    pub consumed: (u64, u64),
    /// The epoch and cursor at which the next iterator starts.
    pub next: (u64, u64),
    /// The statistics of the engine that the latest iterator ran on.
    pub work: Arc<Mutex<DeviceStatistics>>,
}

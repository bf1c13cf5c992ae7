//! Datasets, the order of their samples, and prefetching batches of them onto a device.
//!
//! A batch passes three stages. A tokio task describes its samples and plans their bricks. The
//! reader's workers fetch those bricks. One device thread samples and transforms the batch, and
//! hands it to the consumer. This crate does not know Burn; most programs use it through `voxfeed`.

mod budget;
mod context;
mod dataset;
pub mod datasets;
mod engine;
mod epoch;
mod error;
mod feed;
mod fingerprint;
mod loader;
mod options;
mod order;
mod probe;
mod schedule;
mod shard;
mod slurm;
mod state;
mod statistics;
mod stored;
mod window;

pub use context::Context;
pub use dataset::{Dataset, Sample};
pub use engine::Engine;
pub use epoch::{BatchStream, Epoch};
pub use error::{BoxError, Error, Result};
pub use feed::{DeviceBatch, Feed};
pub use fingerprint::Fingerprint;
pub use loader::Loader;
pub use options::Options;
pub use probe::Reduction;
pub use schedule::Tail;
pub use shard::Shard;
pub use state::State;
pub use statistics::Statistics;

/// Locks data that is valid at every moment, and so also after a panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

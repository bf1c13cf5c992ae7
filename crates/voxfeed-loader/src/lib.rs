//! Datasets, the order of their samples, and prefetching batches of them onto a device.
//!
//! A batch passes three stages. A tokio task describes its samples and plans their bricks. The
//! reader's workers fetch those bricks. One device thread samples and transforms the batch, and
//! hands it to the consumer. [`Apply`] and [`Prediction`] take a whole volume of any size through a
//! pipeline or a model, tile by tile. This crate does not know Burn; most programs use it through `voxfeed`.

mod dataset;
pub mod datasets;
mod engine;
mod error;
mod feed;
mod loader;
mod memory;
mod options;
mod order;
mod resume;
mod sample;
mod statistics;
mod tiling;
mod versioned_file;

pub use dataset::Dataset;
pub use engine::Engine;
pub use error::{BoxError, Error, Result};
pub use feed::{DeviceBatch, Feed};
pub use loader::{BatchStream, Epoch, Loader};
pub use options::Options;
pub use order::{Launch, Shard, Tail};
pub use resume::{Fingerprint, State};
pub use sample::{Context, Reduction, Sample};
pub use statistics::Statistics;
pub use tiling::{Apply, Blending, Predicted, Prediction, progress_bar};

/// Locks data that is valid at every moment, and so also after a panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

//! Datasets, the order of their samples, and prefetching batches of them onto a device.
//!
//! A batch passes three stages. A tokio task describes its samples and plans their bricks. The
//! reader's workers fetch those bricks. One device thread samples and transforms the batch, and
//! hands it to the consumer. This crate does not know Burn; most programs use it through `voxfeed`.

mod dataset;
mod describe;
mod device_thread;
mod error;
mod loader;
mod order;

pub use dataset::{Dataset, Sample};
pub use error::{BoxError, Error, Result};
pub use loader::{DeviceBatch, Epoch, Loader, Options};

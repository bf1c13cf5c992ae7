//! Whole volumes of any size, tile by tile: through a pipeline, or through a model.
//!
//! Both make their output in *pieces*, which are the shards of a Zarr array. One thread reads ahead,
//! one launches the kernels, and several compress and write the pieces that are done.

mod apply;
mod blending;
mod cover;
mod delivery;
mod destination;
mod inputs;
mod monitor;
mod open_pieces;
mod predict;

use std::thread;

pub use apply::Apply;
pub use blending::Blending;
pub use monitor::progress_bar;
pub use predict::{Predicted, Prediction};
use voxfeed_ops::Device;

use crate::Result;

/// One piece takes at most this much while it is made, with all its channels.
const PIECE_BYTES: usize = 256 << 20;

/// The most that one array may take on `device`, and the default budget for a run's arrays.
fn memory_of(device: &Device) -> (usize, usize) {
    /// On the CPU the reader and the writers need the same memory.
    const CPU_BUDGET: usize = 2 << 30;
    // On a GPU, that is a quarter of the card.
    let largest = device.client().properties().memory.max_page_size as usize;
    (largest, if device.cuda_index().is_some() { largest } else { CPU_BUDGET.min(largest) })
}

/// Starts a thread that no one joins.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = thread::Builder::new().name(name.into()).spawn(work);
    started.map_err(|error| voxfeed_io::Error::from(error).context("cannot start a thread"))?;
    Ok(())
}

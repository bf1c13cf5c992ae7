//! The threads that wait for finished pieces, and compress and write them.

use std::{iter, num::NonZero, sync::Arc, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender};
use voxfeed_io::Block;
use voxfeed_kernels::DeviceArray;
use voxfeed_ops::Bytes;

use super::{destination::Destination, monitor::PATIENCE, spawn};
use crate::{Error, Result};

/// Each compresses on all cores, and then waits for the disk or the server. Their number also bounds
/// the pieces in host memory.
const MIN_WRITERS: usize = 2;
const MAX_WRITERS: usize = 8;

/// A piece, and what waits for the bytes of each of its levels.
type Download = (Block, Vec<Box<dyn FnOnce() -> voxfeed_kernels::Result<Bytes> + Send>>);

/// Dropping it lets the writers end, without waiting for them.
pub(super) struct Delivery {
    destination: Arc<Destination>,
    downloads: Sender<Download>,
    /// Each writer sends how it has ended.
    outcomes: Receiver<Result<()>>,
    writers: usize,
}

impl Delivery {
    pub fn start(destination: &Arc<Destination>) -> Result<Self> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let writers = (cores / 2).clamp(MIN_WRITERS, MAX_WRITERS);
        let ((downloads, inbox), (report, outcomes)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::unbounded());
        for _ in 0..writers {
            let (destination, inbox, report) =
                (Arc::clone(destination), inbox.clone(), report.clone());
            let write = move |(piece, levels): Download| -> voxfeed_ops::Result<()> {
                let levels =
                    levels.into_iter().map(|wait| wait()).collect::<Result<Vec<_>, _>>()?;
                Ok(destination.write(piece, &levels)?)
            };
            spawn("voxfeed-writer", move || {
                drop(report.send(inbox.into_iter().try_for_each(write).map_err(Into::into)));
            })?;
        }
        Ok(Self { destination: Arc::clone(destination), downloads, outcomes, writers })
    }

    /// Hands over a `piece` that this thread has launched the kernels for. Without `voxels`, it has the
    /// fill value. While all writers are busy, it calls `check` now and then.
    pub fn send(
        &self,
        piece: Block,
        voxels: Option<DeviceArray>,
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let count = self.destination.layout().nested_levels();
        let mut levels = Vec::from_iter(voxels);
        while let Some(finer) = levels.last().filter(|_| levels.len() < count) {
            levels.push(self.destination.halve(finer)?);
        }
        let start = |level: DeviceArray| Box::new(level.start_download()) as _;
        let mut download = (piece, levels.into_iter().map(start).collect());
        loop {
            // A writer ends early only if it has failed.
            self.outcomes.try_iter().try_for_each(|outcome| outcome)?;
            match self.downloads.send_timeout(download, PATIENCE) {
                Ok(()) => return Ok(()),
                Err(SendTimeoutError::Timeout(unsent)) => download = unsent,
                Err(SendTimeoutError::Disconnected(_)) => {
                    return self.outcomes.recv().unwrap_or(Err(Error::Stopped));
                }
            }
            check()?;
        }
    }

    /// Waits until all pieces are written, and calls `check` now and then.
    pub fn finish(self, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let Self { downloads, outcomes, writers, .. } = self;
        drop(downloads);
        let next = || loop {
            match outcomes.recv_timeout(PATIENCE) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Stopped),
            }
        };
        iter::repeat_with(next).take(writers).collect()
    }
}

//! What belongs to one process: voxfeed's threads and devices do not survive a fork.

use std::{
    mem, process,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use crate::error::{Error, Result};

/// The process that first used voxfeed, or 0. A fork before that does no harm.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Fails in the child of a process that had used voxfeed, where any wait would last forever.
pub fn check() -> Result<()> {
    let own = process::id();
    if OWNER.compare_exchange(0, own, Relaxed, Relaxed).is_err_and(|owner| owner != own) {
        return Err(Error::runtime(
            "voxfeed cannot be used in this process, which was forked from one that had used it. \
             Start processes with the method \"spawn\" or \"forkserver\". voxfeed's DataLoader has \
             threads of its own, so iterate over it directly, or give PyTorch's num_workers=0.",
        ));
    }
    Ok(())
}

/// A value that a forked child can neither use nor drop, since dropping it may join threads.
pub struct Local<T>(Option<T>);

impl<T> Local<T> {
    pub fn get(&self) -> Result<&T> {
        check().map(|()| self.0.as_ref().expect("it is taken only to be dropped"))
    }

    /// Moves the value out, for an owner that is being dropped.
    pub fn take(&mut self) -> Self {
        Self(self.0.take())
    }
}

impl<T> From<T> for Local<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if check().is_err() {
            mem::forget(self.0.take());
        }
    }
}

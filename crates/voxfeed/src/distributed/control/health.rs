use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use voxfeed_io::{Error, Result};

/// What the threads of one rank know of their group.
pub struct Health {
    pub timeout: Duration,
    collectives: AtomicU64,
    failure: OnceLock<Error>,
    /// Set once this rank is leaving, with the error that it last had, if any.
    pub(super) leaving: OnceLock<Option<String>>,
}

impl Health {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, collectives: 0.into(), failure: OnceLock::new(), leaving: OnceLock::new() }
    }

    /// Gives the group's failure, if there is one.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Counts a collective as begun, unless the group has failed.
    pub fn enter_collective(&self) -> Result<()> {
        self.check()?;
        self.collectives.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    /// How many collectives this rank has begun.
    pub(super) fn collectives(&self) -> u64 {
        self.collectives.load(Ordering::SeqCst)
    }

    /// Gives the group's first failure, since that is the cause of any other.
    pub(super) fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }
}

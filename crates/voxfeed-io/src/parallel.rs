//! Blocking work on many paths or URLs at once.

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use rayon::{ThreadPoolBuilder, prelude::*};

use crate::{Error, ErrorKind, Result};

/// A thread mostly waits for a server, so there are as many as a connection has requests by default.
const REMOTE_THREADS: usize = 64;

/// The result of `work` for each of `names`, or the error of the first for which it fails.
pub(crate) fn try_map<T: Send>(
    names: &[impl AsRef<Path> + Sync],
    work: impl Fn(&Path) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    // Names after a failed one are skipped, since each may take long to fail too.
    let first_failure = AtomicUsize::new(usize::MAX);
    let attempt = |(at, name): (usize, &Path)| {
        let outcome = (at < first_failure.load(Relaxed)).then(|| work(name))?;
        Some(outcome.inspect_err(|_| _ = first_failure.fetch_min(at, Relaxed)))
    };
    let all = names.par_iter().map(AsRef::as_ref).enumerate();
    let is_remote = |name: &Path| name.to_str().is_some_and(|name| name.contains("://"));
    let outcomes: Vec<_> = if names.iter().map(AsRef::as_ref).any(is_remote) {
        let pool = ThreadPoolBuilder::new().num_threads(names.len().min(REMOTE_THREADS)).build();
        let pool = pool.map_err(|error| Error::caused_by(ErrorKind::OverLimit, error))?;
        pool.install(|| all.with_max_len(1).map(attempt).collect())
    } else {
        all.map(attempt).collect()
    };
    outcomes.into_iter().flatten().collect()
}

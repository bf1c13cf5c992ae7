//! Waiting without the GIL, in a way that Ctrl-C ends.

use std::{
    sync::{Arc, LazyLock},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender};
use futures::{FutureExt, channel::oneshot};
use pyo3::prelude::*;
use voxfeed_ops::Exporter;

use crate::{
    error::{Error, Result, guarded},
    process,
};

/// How long any wait lasts before Python may handle its signals.
const PATIENCE: Duration = Duration::from_millis(50);

type Job = Box<dyn FnOnce() + Send>;

/// Hands a job to an idle worker. Workers are kept, since CubeCL keeps memory for each thread.
static IDLE: LazyLock<(Sender<Job>, Receiver<Job>)> =
    LazyLock::new(|| crossbeam_channel::bounded(0));

/// Runs `work` on another thread. After Ctrl-C, that thread finishes it unheeded.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut outcome = start(work)?;
    until(py, |task| outcome.poll_unpin(task))?
}

/// Runs `work` on another thread. Ctrl-C takes effect afterwards.
pub fn run_to_end<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = start(work)?;
    py.detach(|| futures::executor::block_on(outcome))
}

fn start<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<impl Future<Output = Result<T>> + Unpin + Send> {
    process::check()?;
    let (reply, outcome) = oneshot::channel();
    if let Err(refused) = IDLE.0.try_send(Box::new(move || drop(reply.send(guarded(work))))) {
        let serve = move || [refused.into_inner()].into_iter().chain(&IDLE.1).for_each(|job| job());
        thread::Builder::new().name("voxfeed-python".into()).spawn(serve).map_err(PyErr::from)?;
    }
    Ok(outcome.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::runtime("a thread has died")))))
}

/// Runs `work` on this thread. Ctrl-C takes effect afterwards, unless `work` looks for it.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    process::check()?;
    py.detach(|| guarded(work))
}

/// Calls `poll`, which must not block, until it is ready.
pub fn until<T>(py: Python<'_>, mut poll: impl FnMut(&mut Context) -> Poll<T>) -> Result<T> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        py.check_signals()?;
        // What is ready is taken with the GIL, which another thread might not give back for 5 ms.
        match guarded(|| Ok(poll(&mut Context::from_waker(&waker))))? {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending => py.detach(|| thread::park_timeout(PATIENCE)),
        }
    }
}

/// Waits until the arrays that were dropped, but that a GPU may still read, take at most `bytes`.
pub fn for_consumer(py: Python<'_>, bytes: usize) -> Result<()> {
    process::check()?;
    while !Exporter::wait_until_held_within(bytes, Duration::ZERO) {
        py.detach(|| Exporter::wait_until_held_within(bytes, PATIENCE));
        py.check_signals()?;
    }
    Ok(())
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

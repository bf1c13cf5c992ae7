use std::{
    thread::{self, JoinHandle},
    time::Duration,
};

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::Result;

/// How often the free memory is looked at.
const PERIOD: Duration = Duration::from_millis(50);

/// A thread that looks at the free memory again and again, also while the loader is idle. It
/// ends when this is dropped.
pub(crate) struct Watcher {
    stop: Sender<()>,
    /// `None` only during `drop`.
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    /// Calls `look` at once, and then on a thread of its own.
    pub fn start(mut look: impl FnMut() + Send + 'static) -> Result<Self> {
        look();
        let (stop, stopped) = crossbeam_channel::bounded(1);
        let run = move || {
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                look();
            }
        };
        let thread =
            thread::Builder::new().name("voxfeed-memory".into()).spawn(run).map_err(|error| {
                voxfeed_io::Error::from(error)
                    .context("cannot start the thread that watches memory")
            })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        // These fail only if the thread has panicked, and then the caches have kept their sizes.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

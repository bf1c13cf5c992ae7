//! The caller's thread in a long run. It reports progress, and never waits long without asking whether to go on.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use voxfeed_io::ErrorKind;

use super::spawn;
use crate::{Error, Result};

/// How long any wait lasts before the run asks whether it is to stop.
pub(super) const PATIENCE: Duration = Duration::from_millis(50);
const BAR_STEPS: u64 = 1_000_000;

pub(super) type Progress<'a> = Box<dyn FnMut(f64) -> ControlFlow<()> + 'a>;

/// A function that shows the fraction that is done, with the time left, if standard error is a
/// terminal. The bar goes when the function is dropped.
pub fn progress_bar() -> impl Fn(f64) {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left")
        .expect("the template is valid");
    let bar = ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    move |fraction| bar.set_position((fraction * BAR_STEPS as f64) as u64)
}

/// What the threads of a run share with its [`Monitor`].
#[derive(Default)]
pub(super) struct Status {
    /// The bits of the fraction that is done.
    done: AtomicU64,
    has_ended: AtomicBool,
}

impl Status {
    pub fn restart(&self) {
        self.done.store(0, Relaxed);
    }

    /// Progress never goes back by itself.
    pub fn advance(&self, fraction: f64) {
        // The bits of floats that are not negative rise with them.
        self.done.fetch_max(fraction.clamp(0.0, 1.0).to_bits(), Relaxed);
    }

    /// Fails once the run has ended, so that its threads end too.
    pub fn check(&self) -> voxfeed_io::Result<()> {
        if self.has_ended.load(Relaxed) { Err(interrupted()) } else { Ok(()) }
    }
}

pub(super) struct Monitor<'a> {
    progress: Progress<'a>,
    pub status: Arc<Status>,
}

impl<'a> Monitor<'a> {
    /// Without a function for the `progress`, it shows a [`progress_bar`].
    pub fn new(progress: Option<Progress<'a>>) -> Self {
        let progress = progress.unwrap_or_else(|| {
            let bar = progress_bar();
            Box::new(move |fraction| {
                bar(fraction);
                ControlFlow::Continue(())
            })
        });
        Self { progress, status: Arc::default() }
    }

    /// Reports the progress, and says whether to go on.
    pub fn report(&mut self) -> ControlFlow<()> {
        (self.progress)(f64::from_bits(self.status.done.load(Relaxed)))
    }

    /// Reports the progress, and fails if the run is to stop.
    pub fn check(&mut self) -> Result<()> {
        if self.report().is_break() { Err(interrupted().into()) } else { Ok(()) }
    }

    /// Waits for the next message, or `None` if there will be none.
    pub fn receive<T>(&mut self, messages: &Receiver<T>) -> Result<Option<T>> {
        loop {
            self.check()?;
            match messages.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Timeout) => {}
                message => return Ok(message.ok()),
            }
        }
    }

    /// Waits for the one message that another thread owes.
    pub fn wait_for<T>(&mut self, outcome: &Receiver<Result<T>>) -> Result<T> {
        self.receive(outcome)?.ok_or(Error::Stopped)?
    }

    /// Starts `work` on a thread of its own. A run that stops does not wait for that thread, which may
    /// be stuck in a long kernel or with a silent server.
    pub fn start<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Status) -> Result<T> + Send + 'static,
    ) -> Result<Receiver<Result<T>>> {
        let ((reply, outcome), status) = (crossbeam_channel::bounded(1), Arc::clone(&self.status));
        spawn("voxfeed-tiles", move || drop(reply.send(work(&status))))?;
        Ok(outcome)
    }

    /// [Starts](Self::start) `work`, and waits for it.
    pub fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Status) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let outcome = self.start(work)?;
        self.wait_for(&outcome)
    }
}

impl Drop for Monitor<'_> {
    fn drop(&mut self) {
        self.status.has_ended.store(true, Relaxed);
    }
}

fn interrupted() -> voxfeed_io::Error {
    voxfeed_io::Error::new(ErrorKind::Cancelled, "interrupted")
}

//! A thread for a library's calls. Those can block forever on a dead rank, and the caller must not.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use voxfeed_io::{Error, ErrorKind, Result};

use crate::distributed::control::{Health, Stopwatch, TICK};

/// The watch can name the rank at fault, so its timeout gets this head start.
const HEAD_START: Duration = Duration::from_secs(5);

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Owns a library's state `S` on one thread.
pub struct Worker<S> {
    jobs: Option<Sender<Job<S>>>,
    /// Disconnects once the thread has dropped its state.
    ended: Receiver<()>,
    health: Arc<Health>,
}

impl<S: 'static> Worker<S> {
    /// `open` is the first collective.
    pub fn start(
        health: Arc<Health>,
        open: impl FnOnce() -> Result<S> + Send + 'static,
    ) -> Result<Self> {
        let ((jobs, queue), (end, ended)) = (mpsc::channel::<Job<S>>(), mpsc::channel());
        let (reply, opened) = mpsc::channel();
        health.enter_collective()?;
        thread::Builder::new().name("voxfeed-ranks".into()).spawn(move || {
            let state = open();
            // Sending fails only if the caller has given up.
            let _ = reply.send(state.as_ref().map(drop).map_err(Error::clone));
            if let Ok(mut state) = state {
                queue.iter().for_each(|job| job(&mut state));
            }
            drop(end);
        })?;
        let worker = Self { jobs: Some(jobs), ended, health };
        worker.wait_for(&opened).map(|()| worker)
    }

    /// Runs a collective. If the group fails meanwhile, `job` is left behind with all that it owns.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.health.enter_collective()?;
        let (reply, outcome) = mpsc::channel();
        // If the thread has ended, the reply is dropped with the job, and the wait says so.
        let _ = self
            .jobs
            .as_ref()
            .map(|it| it.send(Box::new(move |state| drop(reply.send(job(state))))));
        self.wait_for(&outcome)
    }

    /// Lets the thread drop its state, and waits at most `patience` for that.
    pub fn close(&mut self, patience: Duration) {
        self.jobs = None;
        let _ = self.ended.recv_timeout(patience);
    }

    fn wait_for<T>(&self, outcome: &Receiver<Result<T>>) -> Result<T> {
        let (timeout, mut stopwatch) = (self.health.timeout, Stopwatch::start());
        while stopwatch.read() < timeout.saturating_add(HEAD_START) {
            match outcome.recv_timeout(TICK) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => self.health.check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(
                        ErrorKind::Other,
                        "the thread of the collectives panicked",
                    ));
                }
            }
        }
        let reason = format!("all ranks are in a collective, but it has not ended in {timeout:?}");
        Err(Error::new(ErrorKind::Unreachable, reason))
    }
}

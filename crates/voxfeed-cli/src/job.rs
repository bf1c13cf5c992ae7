//! A long task's progress bar, and its orderly end on Ctrl-C.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use voxfeed_io::StopSignals;
use voxfeed_loader::progress_bar;

pub struct Job<'a> {
    bar: Box<dyn Fn(f64)>,
    signals: &'a StopSignals,
}

impl Job<'_> {
    /// Runs `work`. SIGINT, SIGTERM or SIGHUP asks it to stop, so that it can remove its unfinished
    /// output, and then ends the process. A second signal ends it at once.
    pub fn run(work: impl FnOnce(&Job) -> Result<()>) -> Result<()> {
        let signals = StopSignals::catch();
        let outcome = work(&Job { bar: Box::new(progress_bar()), signals: &signals });
        signals.obey()?;
        outcome
    }

    /// Shows the fraction that is done, and says whether to go on.
    pub fn report(&self, fraction: f64) -> ControlFlow<()> {
        (self.bar)(fraction);
        if self.signals.has_come() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Shows the fraction that is done, and fails if a signal has asked the job to stop.
    pub fn check(&self, fraction: f64) -> Result<()> {
        ensure!(self.report(fraction).is_continue(), "interrupted");
        Ok(())
    }
}

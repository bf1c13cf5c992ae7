//! A long task's progress bar, and its orderly end on Ctrl-C.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use signal_hook::{flag, low_level};
use voxfeed_io::stop_signals;
use voxfeed_loader::progress_bar;

/// `timeout` signals a process and then its group. Signals this close together count as one.
const ECHO: Duration = Duration::from_millis(100);

pub struct Job {
    bar: Box<dyn Fn(f64)>,
    /// The signal that came, or 0.
    signal: Arc<AtomicUsize>,
}

impl Job {
    /// Runs `work`. SIGINT, SIGTERM or SIGHUP asks it to stop, so that it can remove its unfinished
    /// output, and then ends the process. A second signal ends it at once.
    pub fn run(work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let signal = catch_signals()?;
        let outcome = work(&Self { bar: Box::new(progress_bar()), signal: Arc::clone(&signal) });
        if let signal @ 1.. = signal.load(Ordering::Relaxed) {
            // Dying of the signal, unlike an exit status, also stops a shell's loop.
            low_level::emulate_default_handler(signal as i32)?;
        }
        outcome
    }

    /// Shows the fraction that is done, and says whether to go on.
    pub fn report(&self, fraction: f64) -> ControlFlow<()> {
        (self.bar)(fraction);
        match self.signal.load(Ordering::Relaxed) {
            0 => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    }

    /// Shows the fraction that is done, and fails if a signal has asked the job to stop.
    pub fn check(&self, fraction: f64) -> Result<()> {
        ensure!(self.report(fraction).is_continue(), "interrupted");
        Ok(())
    }
}

/// Notes the first signal, and lets a later one kill.
fn catch_signals() -> Result<Arc<AtomicUsize>> {
    let (signal, kills) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
    for number in stop_signals() {
        flag::register_conditional_default(number, Arc::clone(&kills))?;
        flag::register_usize(number, Arc::clone(&signal), number as usize)?;
    }
    let first = Arc::clone(&signal);
    thread::spawn(move || {
        while first.load(Ordering::Relaxed) == 0 {
            thread::sleep(ECHO);
        }
        thread::sleep(ECHO);
        kills.store(true, Ordering::Relaxed);
    });
    Ok(signal)
}

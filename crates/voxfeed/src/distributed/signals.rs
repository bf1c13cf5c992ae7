//! Turns the first Ctrl-C into a flag, so that all ranks can stop at the same step.

use std::{
    ffi::c_int,
    sync::{
        Once,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Instant,
};

use signal_hook::low_level;
use voxfeed_io::stop_signals;

/// `timeout` signals a process and then its group, which counts as one signal.
const ECHO_MILLISECONDS: u64 = 200;
const NEVER: u64 = u64::MAX;

/// How many [`StopSignals`] live. A handler cannot be removed, so it acts as the default at 0.
static CATCHERS: AtomicUsize = AtomicUsize::new(0);
/// When the first signal came, in milliseconds since the handlers were installed.
static FIRST_SIGNAL: AtomicU64 = AtomicU64::new(NEVER);

/// While this lives, the first signal to stop is only noted. A second one ends the process.
pub struct StopSignals(());

impl StopSignals {
    pub fn catch() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(install);
        if CATCHERS.load(SeqCst) == 0 {
            FIRST_SIGNAL.store(NEVER, SeqCst);
        }
        CATCHERS.fetch_add(1, SeqCst);
        Self(())
    }

    pub fn has_come(&self) -> bool {
        FIRST_SIGNAL.load(SeqCst) != NEVER
    }
}

impl Drop for StopSignals {
    fn drop(&mut self) {
        CATCHERS.fetch_sub(1, SeqCst);
    }
}

fn install() {
    let installed = Instant::now();
    for signal in stop_signals() {
        // SAFETY: the handler uses only atomics, `clock_gettime` and signal-hook's emulation, which
        // are all safe in a signal handler.
        let handler = unsafe { low_level::register(signal, move || handle(signal, installed)) };
        handler.expect("only SIGKILL and SIGSTOP cannot be caught");
    }
}

fn handle(signal: c_int, installed: Instant) {
    let now = installed.elapsed().as_millis() as u64;
    let first = FIRST_SIGNAL.fetch_min(now, SeqCst);
    if CATCHERS.load(SeqCst) == 0 || now.saturating_sub(first) > ECHO_MILLISECONDS {
        // This fails only for a signal that signal-hook does not know.
        let _ = low_level::emulate_default_handler(signal);
    }
}

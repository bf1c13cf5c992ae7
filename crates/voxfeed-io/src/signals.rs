//! Turns the first Ctrl-C into a flag, so that a program can stop in good order.

use std::{
    ffi::c_int,
    io,
    mem::MaybeUninit,
    ptr,
    sync::{
        Once,
        atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Instant,
};

use signal_hook::low_level;

/// `timeout` signals a process and then its group, which counts as one signal.
const ECHO_MILLISECONDS: u64 = 200;
const NEVER: u64 = u64::MAX;

/// How many [`StopSignals`] live. A handler cannot be removed, so it acts as the default at 0.
static CATCHERS: AtomicUsize = AtomicUsize::new(0);
/// When the first signal came, in milliseconds since the handlers were installed.
static FIRST_SIGNAL: AtomicU64 = AtomicU64::new(NEVER);
static LATEST_NUMBER: AtomicI32 = AtomicI32::new(0);

/// While this lives, the first SIGINT, SIGTERM or SIGHUP is only noted, so that a program can save, or
/// drop its unfinished outputs. A second one ends the process.
pub struct StopSignals(());

impl StopSignals {
    /// Starts to catch the signals.
    pub fn catch() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(install);
        if CATCHERS.load(SeqCst) == 0 {
            FIRST_SIGNAL.store(NEVER, SeqCst);
        }
        CATCHERS.fetch_add(1, SeqCst);
        Self(())
    }

    /// Whether a signal has asked the program to stop.
    pub fn has_come(&self) -> bool {
        FIRST_SIGNAL.load(SeqCst) != NEVER
    }

    /// Ends the process by the signal, if one has come. Unlike an exit status, that also stops a shell's loop.
    ///
    /// # Errors
    ///
    /// If the signal cannot be raised.
    pub fn obey(self) -> io::Result<()> {
        match self.has_come() {
            true => low_level::emulate_default_handler(LATEST_NUMBER.load(SeqCst)),
            false => Ok(()),
        }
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
    LATEST_NUMBER.store(signal, SeqCst);
    let first = FIRST_SIGNAL.fetch_min(now, SeqCst);
    if CATCHERS.load(SeqCst) == 0 || now.saturating_sub(first) > ECHO_MILLISECONDS {
        // This fails only for a signal that signal-hook does not know.
        let _ = low_level::emulate_default_handler(signal);
    }
}

/// SIGHUP is left out if it is ignored, as under `nohup`, since catching it would undo that.
fn stop_signals() -> Vec<c_int> {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: without a new action this only fills `action`, which is also valid as zeros.
    let ignores_hangup = unsafe {
        libc::sigaction(libc::SIGHUP, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    };
    [libc::SIGINT, libc::SIGTERM]
        .into_iter()
        .chain((!ignores_hangup).then_some(libc::SIGHUP))
        .collect()
}

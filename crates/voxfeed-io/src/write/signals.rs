//! The signals on which a program should stop in good order.

use std::{ffi::c_int, mem::MaybeUninit, ptr};

/// SIGINT, SIGTERM and SIGHUP. A program that catches these can drop its unfinished outputs, which removes them.
///
/// SIGHUP is left out if it is ignored, as under `nohup`, since catching it would undo that.
pub fn stop_signals() -> Vec<c_int> {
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

//! The devices that this process uses, and how they stop when the interpreter exits.

use std::{
    sync::{Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use pyo3::prelude::*;
use voxfeed_loader::Launch;
use voxfeed_ops::Device;

use crate::{error::Result, process, wait};

/// How long the exit waits for a kernel to be compiled.
const EXIT_PATIENCE: Duration = Duration::from_secs(30);

static IN_USE: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// The device called `name`, on which the caller is about to launch kernels.
pub fn for_kernels(name: &str) -> Result<Device> {
    let device = name.parse()?;
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    if !in_use.contains(&device) {
        in_use.push(Device::clone(&device));
    }
    Ok(device)
}

/// Keeps CubeCL's threads idle for good. Python calls this last, before C's `exit` destroys LLVM's and
/// CUDA's state. A loader, or work that Ctrl-C has left behind, could otherwise still be using that.
pub extern "C" fn halt_all() {
    if process::check().is_err() {
        return;
    }
    for device in IN_USE.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        let (report, halted) = mpsc::channel();
        let halt = move || {
            let _ = report.send(());
            loop {
                thread::park();
            }
        };
        let _ = thread::Builder::new().spawn(move || device.client().exclusive::<(), _>(halt));
        let _ = halted.recv_timeout(EXIT_PATIENCE);
    }
}

/// The full name of the device that `name` stands for, such as `cuda:0` for `auto`.
#[pyfunction]
pub fn find_device(py: Python<'_>, name: String) -> Result<String> {
    wait::run(py, move || Ok(name.parse::<Device>()?.to_string()))
}

/// This process's number among those that a launcher has started on its machine.
#[pyfunction]
pub fn local_rank() -> Result<u32> {
    Ok(Launch::from_env()?.local_rank)
}

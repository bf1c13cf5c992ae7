//! `voxfeed._native`, the compiled half of the Python package.
//!
//! It only converts values, and waits without the GIL. Names, defaults, docstrings and types are in
//! python/voxfeed, whose `_native.pyi` describes this module.

#![cfg(feature = "extension")]

mod array;
mod batch;
mod case;
mod collection;
mod dataset;
mod device;
mod error;
mod function;
mod loader;
mod pipeline;
mod predict;
mod process;
mod statistics;
mod volume;
mod wait;
mod words;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::{Array, take_array},
        case::{Case, Intensities},
        collection::Collection,
        dataset::Dataset,
        device::{find_device, local_rank},
        function::{Crop, Request, Requests},
        loader::{Epoch, Loader},
        pipeline::{Pipeline, Step, catalogue},
        predict::predict,
        statistics::Statistics,
        volume::{OpenOptions, Volume},
    };
    use crate::{device, error::Result, wait};

    #[pymodule_init]
    fn set_up() {
        voxfeed_cli::set_up();
        // SAFETY: the GIL is held, and the function calls nothing of Python.
        unsafe { pyo3::ffi::Py_AtExit(Some(device::halt_all)) };
    }

    /// Runs the command line, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, words: Vec<OsString>) -> Result<u8> {
        wait::detached(py, || Ok(voxfeed_cli::main(words)))
    }
}

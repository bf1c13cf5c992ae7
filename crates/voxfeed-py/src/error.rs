//! voxfeed's errors as Python's exceptions, and back.

use std::{
    error::Error as StdError,
    fmt, io, iter,
    panic::{AssertUnwindSafe, catch_unwind},
};

use pyo3::{
    exceptions::{
        PyBaseException, PyConnectionError, PyFileNotFoundError, PyMemoryError, PyOSError,
        PyPermissionError, PyRuntimeError, PyValueError,
    },
    prelude::*,
};
use voxfeed_io::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

/// Any failure of a call from Python. It can be made without the GIL.
pub struct Error(PyErr);

impl Error {
    pub fn invalid(reason: impl Into<String>) -> Self {
        Self(PyValueError::new_err(reason.into()))
    }

    pub fn runtime(reason: impl Into<String>) -> Self {
        Self(PyRuntimeError::new_err(reason.into()))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<voxfeed_io::Error> for Error {
    fn from(error: voxfeed_io::Error) -> Self {
        voxfeed_loader::Error::from(error).into()
    }
}

impl From<voxfeed_ops::Error> for Error {
    fn from(error: voxfeed_ops::Error) -> Self {
        voxfeed_loader::Error::from(error).into()
    }
}

impl From<voxfeed_loader::Error> for Error {
    fn from(error: voxfeed_loader::Error) -> Self {
        let message = error.to_string();
        if let Some(Raised { exception, .. }) = cause::<Raised>(&error) {
            return Python::attach(|py| {
                Self(PyErr::from_value(exception.bind(py).clone().into_any()))
            });
        }
        let errno = cause::<io::Error>(&error).and_then(io::Error::raw_os_error);
        Self(match (error.kind(), errno) {
            (ErrorKind::NotFound, _) => PyFileNotFoundError::new_err((libc::ENOENT, message)),
            (ErrorKind::Forbidden, _) => PyPermissionError::new_err((libc::EACCES, message)),
            (ErrorKind::Unreachable, _) => PyConnectionError::new_err(message),
            (ErrorKind::OutOfMemory, _) => PyMemoryError::new_err(message),
            // Such as a full disk. Python picks the subclass by the number.
            (_, Some(errno)) => PyOSError::new_err((errno, message)),
            (ErrorKind::Corrupt, _) => PyOSError::new_err(message),
            (ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::OverLimit, _) => {
                PyValueError::new_err(message)
            }
            _ => PyRuntimeError::new_err(message),
        })
    }
}

fn cause<'a, E: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a E> {
    iter::successors(Some(error), |&error| error.source()).find_map(|error| error.downcast_ref())
}

/// An exception of the user's code, on its way through voxfeed to be raised again. Unlike a
/// [`PyErr`], it prints without the GIL.
#[derive(Debug)]
pub struct Raised {
    message: String,
    exception: Py<PyBaseException>,
}

impl Raised {
    pub fn new(py: Python<'_>, error: impl Into<PyErr>) -> Self {
        let error = error.into();
        Self { message: error.to_string(), exception: error.into_value(py) }
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Raised {}

/// Runs `work`, and turns a panic into a `RuntimeError`. PyO3's own exception for a panic would get
/// past `except Exception`.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::runtime(format!("a fault in voxfeed: {message}")))
    })
}

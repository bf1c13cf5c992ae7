use std::{any::Any, fmt::Display, path::Path};

/// Any error of a user's code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of loading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a loader could not be built, or could not deliver a batch.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// Reading, sampling or transforming failed, and no one sample is the cause.
    #[error(transparent)]
    Ops(#[from] voxfeed_ops::Error),
    /// The dataset returned an error or panicked, or the sample's voxels could not be had.
    #[error("sample {index}: {cause}")]
    Sample { index: u64, cause: BoxError },
    /// Code that works on a whole batch, such as a batcher, failed or panicked.
    #[error("the batch of samples {indices:?}: {cause}")]
    Batch { indices: Vec<u64>, cause: BoxError },
    /// A setting or a request is not valid.
    #[error("{0}")]
    Invalid(String),
    /// A saved state belongs to another run.
    #[error("cannot resume: the state was saved with {0}")]
    ForeignState(String),
    /// A state or an index could not be saved or loaded.
    #[error("{path}: {reason}")]
    File { path: String, reason: String },
    /// A thread of the loader has ended, after a panic that it reported on standard error.
    #[error("a thread of the loader has stopped")]
    Stopped,
}

impl Error {
    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.display().to_string(), reason: reason.to_string() }
    }
}

impl From<voxfeed_io::Error> for Error {
    fn from(error: voxfeed_io::Error) -> Self {
        Self::Ops(error.into())
    }
}

pub(crate) fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(otherwise())) }
}

pub(crate) fn panicked(panic: Box<dyn Any + Send>) -> BoxError {
    let message = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    format!("panicked: {}", message.unwrap_or("no message")).into()
}

/// Runs a user's code. The consumer learns of a panic, so none goes unnoticed.
pub(crate) fn guarded<T>(code: impl FnOnce() -> T) -> Result<T, BoxError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(code)).map_err(panicked)
}

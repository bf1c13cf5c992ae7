use std::{any::Any, error::Error as StdError, fmt, io, iter, path::Path, sync::Arc};

use voxfeed_io::{ErrorKind, full_message};

/// Any error of a user's code.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// The result of loading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a loader could not be built, or could not deliver a batch.
///
/// The message is complete. To handle a failure in code, match its [`kind`](Self::kind).
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Reading, sampling or transforming failed, and no one sample is the cause.
    Ops(voxfeed_ops::Error),
    /// The dataset returned an error or panicked, or the sample's voxels could not be read.
    Sample {
        /// The sample's index in the dataset.
        index: u64,
        /// The error of the dataset or of the read.
        cause: BoxError,
    },
    /// Code that works on a whole batch, such as a batcher, failed or panicked.
    Batch {
        /// The index of each of the batch's samples.
        indices: Vec<u64>,
        /// The error of that code.
        cause: BoxError,
    },
    /// The model of a prediction failed.
    Model(BoxError),
    /// A probe's reduction failed or panicked. All probes of one launch share the cause.
    Probe(Arc<dyn StdError + Send + Sync>),
    /// A setting or a request is wrong, or does not fit the data.
    Invalid(String),
    /// A setting or a request is past a documented limit.
    OverLimit(String),
    /// A saved state belongs to another run. The text says how that run differs.
    ForeignState(String),
    /// A state or a class index could not be loaded.
    File {
        /// The file's path.
        path: String,
        /// What is wrong with the file.
        reason: voxfeed_io::Error,
    },
    /// A thread of the loader has ended, after a panic that it reported on standard error.
    Stopped,
    /// An error that is reported more than once, such as in each epoch after Burn's `to_device`
    /// has failed.
    Repeated(Arc<Error>),
}

impl Error {
    /// What kind of failure this is.
    ///
    /// If your own code has failed, this is the kind of the first error of voxfeed among that
    /// error and its sources, or else [`ErrorKind::Other`].
    pub fn kind(&self) -> ErrorKind {
        self.diagnosis().kind
    }

    /// The path or URL that has failed, if one has. A URL lacks its password and query.
    pub fn path(&self) -> Option<&str> {
        self.diagnosis().path
    }

    /// The chunk that could not be read, as its format names it.
    pub fn chunk(&self) -> Option<&str> {
        self.diagnosis().chunk
    }

    fn diagnosis(&self) -> Diagnosis<'_> {
        match self {
            Self::Ops(error) => error.into(),
            Self::Sample { cause, .. } | Self::Batch { cause, .. } => Diagnosis::within(&**cause),
            Self::Model(cause) => Diagnosis::within(&**cause),
            Self::Probe(cause) => Diagnosis::within(&**cause),
            Self::Invalid(_) | Self::ForeignState(_) => ErrorKind::InvalidInput.into(),
            Self::OverLimit(_) => ErrorKind::OverLimit.into(),
            Self::File { path, reason } => Diagnosis { path: Some(path), ..reason.into() },
            Self::Stopped => ErrorKind::Other.into(),
            Self::Repeated(error) => error.diagnosis(),
        }
    }

    pub(crate) fn file(path: &Path, reason: impl Into<voxfeed_io::Error>) -> Self {
        Self::File { path: path.display().to_string(), reason: reason.into() }
    }
}

/// What a program can match of an error.
struct Diagnosis<'a> {
    kind: ErrorKind,
    path: Option<&'a str>,
    chunk: Option<&'a str>,
}

impl<'a> Diagnosis<'a> {
    /// The diagnosis of the first error of voxfeed among a user's `error` and its sources.
    fn within(error: &'a (dyn StdError + 'static)) -> Self {
        // The `source` of an `io::Error` skips the error that it wraps.
        let inner = |&error: &&'a (dyn StdError + 'static)| match error.downcast_ref::<io::Error>()
        {
            Some(error) => error.get_ref().map(|inner| inner as &(dyn StdError + 'static)),
            None => error.source(),
        };
        iter::successors(Some(error), inner)
            .find_map(Self::of_own)
            .unwrap_or(ErrorKind::Other.into())
    }

    fn of_own(error: &'a (dyn StdError + 'static)) -> Option<Self> {
        let of_kernel =
            |error: &voxfeed_kernels::Error| voxfeed_ops::Error::from(error.clone()).kind().into();
        downcast::<Error>(error)
            .map(Error::diagnosis)
            .or_else(|| downcast::<voxfeed_ops::Error>(error).map(Self::from))
            .or_else(|| downcast::<voxfeed_io::Error>(error).map(Self::from))
            .or_else(|| downcast(error).map(of_kernel))
    }
}

/// `error` as an `E`, also within a `Box` or an `Arc`, whose `source` would skip it.
fn downcast<'a, E: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a E> {
    error
        .downcast_ref()
        .or_else(|| error.downcast_ref::<Box<E>>().map(AsRef::as_ref))
        .or_else(|| error.downcast_ref::<Arc<E>>().map(AsRef::as_ref))
}

impl From<ErrorKind> for Diagnosis<'_> {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, path: None, chunk: None }
    }
}

impl<'a> From<&'a voxfeed_io::Error> for Diagnosis<'a> {
    fn from(error: &'a voxfeed_io::Error) -> Self {
        Self { kind: error.kind(), path: error.path(), chunk: error.chunk() }
    }
}

impl<'a> From<&'a voxfeed_ops::Error> for Diagnosis<'a> {
    fn from(error: &'a voxfeed_ops::Error) -> Self {
        Self { kind: error.kind(), path: error.path(), chunk: error.chunk() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ops(error) => error.fmt(f),
            Self::Sample { index, cause } => {
                write!(f, "sample {index}: {}", full_message(&**cause))
            }
            Self::Batch { indices, cause } => {
                write!(f, "the batch of samples {indices:?}: {}", full_message(&**cause))
            }
            Self::Model(cause) => write!(f, "the model failed: {}", full_message(&**cause)),
            Self::Probe(cause) => write!(f, "a probe failed: {}", full_message(&**cause)),
            Self::Invalid(reason) | Self::OverLimit(reason) => f.write_str(reason),
            Self::ForeignState(run) => write!(f, "cannot resume: the state was saved with {run}"),
            Self::File { path, reason } => write!(f, "{path}: {reason}"),
            Self::Stopped => f.write_str("a thread of the loader has stopped"),
            Self::Repeated(error) => error.fmt(f),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Ops(error) => error.source(),
            Self::Sample { cause, .. } | Self::Batch { cause, .. } => Some(&**cause),
            Self::Model(cause) => Some(&**cause),
            Self::Probe(cause) => Some(&**cause),
            Self::File { reason, .. } => reason.source(),
            Self::Repeated(error) => error.source(),
            _ => None,
        }
    }
}

impl From<voxfeed_ops::Error> for Error {
    fn from(error: voxfeed_ops::Error) -> Self {
        Self::Ops(error)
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

/// Refuses a `count` of 0 as invalid, and one above `limit` as over the limit.
pub(crate) fn ensure_count(
    count: usize,
    limit: usize,
    otherwise: impl FnOnce() -> String,
) -> Result<()> {
    if count > limit { Err(Error::OverLimit(otherwise())) } else { ensure(count > 0, otherwise) }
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

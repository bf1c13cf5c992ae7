/// Any error of a user's code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of loading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a loader could not be built, or could not deliver a batch.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// Reading, sampling or transforming failed.
    #[error(transparent)]
    Ops(#[from] voxfeed_ops::Error),
    /// The dataset returned an error, or panicked.
    #[error("sample {index}: {cause}")]
    Sample { index: u64, cause: BoxError },
    /// A setting or a request is not valid.
    #[error("{0}")]
    Invalid(String),
    /// A thread of the loader has ended, after a panic that it reported on standard error.
    #[error("a thread of the loader has stopped")]
    Stopped,
}

impl From<voxfeed_io::Error> for Error {
    fn from(error: voxfeed_io::Error) -> Self {
        Self::Ops(error.into())
    }
}

use std::{fmt::Display, io, path::Path, sync::Arc};

/// The result of an operation on a stored array.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an array could not be opened, read or written.
///
/// It is `Clone` because one failed chunk fails every request that waits for it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The operating system refused an operation.
    #[error("{location}: {cause}")]
    Io { location: String, cause: Arc<io::Error> },
    /// The array's description is malformed, unsupported, or past a limit.
    #[error("{location}: {reason}")]
    Invalid { location: String, reason: String },
    /// A chunk exists, but its voxels could not be had.
    #[error("{location}: cannot read chunk {chunk}: {reason}")]
    Chunk { location: String, chunk: String, reason: String },
}

impl Error {
    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { location: path.display().to_string(), cause: Arc::new(cause) }
    }

    pub(crate) fn invalid(location: impl Display, reason: impl Display) -> Self {
        Self::Invalid { location: location.to_string(), reason: reason.to_string() }
    }
}

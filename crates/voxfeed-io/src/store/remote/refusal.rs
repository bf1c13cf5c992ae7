//! The errors of requests, sorted into kinds and stripped of secrets.

use std::{error::Error as StdError, io, iter, time::Duration};

use http::StatusCode;
use object_store::client::HttpError;

use crate::{Error, ErrorKind};

/// An answer that holds no file. It is the source of an [`Error`], by which a caller can work around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the server answered {0}")]
    Status(StatusCode),
    /// A range counts the bytes of the encoded object, which are of no use alone.
    #[error("it is stored with Content-Encoding: gzip, and so has no ranges")]
    Encoded,
    #[error("the server serves no suffix of a file")]
    NoSuffix,
    #[error("the file is cut short: it ends before the bytes asked for")]
    PastTheEnd,
}

impl Refusal {
    pub fn of<T>(answer: &Result<T, Error>) -> Option<Self> {
        answer.as_ref().err()?.source()?.downcast_ref().copied()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::Status(status) => match status.as_u16() {
                401 | 403 | 407 => ErrorKind::Forbidden,
                410 => ErrorKind::NotFound,
                408 | 429 | 500..600 => ErrorKind::Unreachable,
                _ => ErrorKind::Other,
            },
            Refusal::Encoded | Refusal::NoSuffix => ErrorKind::Unsupported,
            Refusal::PastTheEnd => ErrorKind::Corrupt,
        };
        Self::caused_by(kind, refusal)
    }
}

/// Why one attempt at a request has failed.
pub(super) enum AttemptError {
    /// Trying again may help, after at least this long.
    Transient(Error, Duration),
    Permanent(Error),
}

impl From<HttpError> for AttemptError {
    fn from(error: HttpError) -> Self {
        Self::Transient(root_cause(ErrorKind::Unreachable, &error), Duration::ZERO)
    }
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Permanent(error)
    }
}

impl From<Refusal> for AttemptError {
    fn from(refusal: Refusal) -> Self {
        Self::Permanent(refusal.into())
    }
}

/// The error of ours that a library has wrapped, or else the library's innermost cause as one of `kind`.
/// The outer messages repeat that cause, and may hold a URL with its secrets.
pub(super) fn root_cause(kind: ErrorKind, error: &(dyn StdError + 'static)) -> Error {
    let chain = || iter::successors(Some(error), |&error| error.source());
    if let Some(ours) = chain().find_map(|error| error.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let root = chain().last().unwrap_or(error);
    let io_kind = root.downcast_ref().map_or(io::ErrorKind::Other, io::Error::kind);
    Error::caused_by(kind, io::Error::new(io_kind, root.to_string()))
}

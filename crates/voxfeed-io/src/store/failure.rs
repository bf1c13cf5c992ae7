use std::{error::Error, iter};

/// Why a store gave no bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// Which is also how a bucket that may not be listed answers for a key that it lacks.
    #[error("the server answered 403 Forbidden")]
    Forbidden,
    /// A range counts the bytes of the encoded object, which are of no use alone.
    #[error("it is stored with Content-Encoding: gzip, and so has no ranges")]
    Encoded,
    #[error("the server serves no suffix of a file")]
    NoSuffix,
    #[error("{0}")]
    Other(String),
}

impl Failure {
    pub(super) fn other(reason: impl ToString) -> Self {
        Self::Other(reason.to_string())
    }

    /// The innermost cause. The outer messages repeat it, and may hold a URL with its secrets.
    pub(super) fn at_root_of(error: &(dyn Error + 'static)) -> Self {
        let root = iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        root.downcast_ref().cloned().unwrap_or_else(|| Self::other(root))
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.to_string()
    }
}

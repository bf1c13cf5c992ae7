use bytes::Bytes;

use super::{FileRange, disk_cache::Entry};

/// A chunk's stored bytes. Local ones stay in their file until it is known how many are needed.
pub(crate) enum Stored {
    InMemory(Bytes),
    InFile(FileRange),
    /// Also in a disk cache, which must forget them if they do not decode.
    Kept(Box<(Bytes, Entry)>),
}

impl Stored {
    pub fn len(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::Kept(kept) => kept.0.len(),
            Self::InFile(range) => range.len(),
        }
    }

    pub fn decode<T>(self, decode: impl FnOnce(Bytes) -> Result<T, String>) -> Result<T, String> {
        match self {
            Self::InMemory(bytes) => decode(bytes),
            Self::InFile(range) => decode(range.read().map_err(|error| error.to_string())?),
            Self::Kept(kept) => decode(kept.0).inspect_err(|_| kept.1.forget()),
        }
    }

    /// Notes that they are of no use.
    pub fn discard(self) {
        if let Self::Kept(kept) = self {
            kept.1.forget();
        }
    }
}

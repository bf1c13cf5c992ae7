use bytes::Bytes;

use super::FileRange;

/// A chunk's stored bytes. Local ones stay in their file until it is known how many are needed.
pub(crate) enum Stored {
    InMemory(Bytes),
    InFile(FileRange),
}

impl Stored {
    pub fn len(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::InFile(range) => range.len(),
        }
    }

    pub fn into_bytes(self) -> Result<Bytes, String> {
        match self {
            Self::InMemory(bytes) => Ok(bytes),
            Self::InFile(range) => range.read().map_err(|error| error.to_string()),
        }
    }
}

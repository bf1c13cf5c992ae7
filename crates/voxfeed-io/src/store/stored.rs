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

    /// The bytes, unless they are still in a local file.
    pub fn downloaded(&self) -> Option<&[u8]> {
        match self {
            Self::InMemory(bytes) => Some(bytes),
            Self::Kept(kept) => Some(&kept.0),
            Self::InFile(_) => None,
        }
    }

    pub fn decode<T>(self, decode: impl FnOnce(Bytes) -> Result<T, String>) -> Result<T, String> {
        match self {
            Self::InMemory(bytes) => decode(bytes),
            Self::InFile(range) => decode(range.read().map_err(|error| error.to_string())?),
            Self::Kept(kept) => decode(kept.0).inspect_err(|_| kept.1.forget()),
        }
    }

    /// Copies them to `out`, which must be as long.
    pub fn read_into(&self, out: &mut [u8]) -> Result<(), String> {
        match self {
            Self::InMemory(bytes) => out.copy_from_slice(bytes),
            Self::Kept(kept) => out.copy_from_slice(&kept.0),
            Self::InFile(range) => range.read_at(0, out).map_err(|error| error.to_string())?,
        }
        Ok(())
    }

    /// Their place in a disk cache.
    pub fn entry(&self) -> Option<Entry> {
        match self {
            Self::Kept(kept) => Some(kept.1.clone()),
            _ => None,
        }
    }
}

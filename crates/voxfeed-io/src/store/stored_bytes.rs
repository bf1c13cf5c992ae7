use bytes::Bytes;

use super::{FileMapping, FileRange, remote::CacheEntry};
use crate::Result;

/// A chunk's bytes as they are stored, which a [`Location`](super::Location) has fetched.
///
/// Bytes that a format has made by itself convert with `into`, from a `Vec<u8>` or from [`Bytes`].
pub struct StoredBytes(pub(crate) Storage);

pub(crate) enum Storage {
    /// With their entry in a disk cache, which must go if they do not decode.
    Fetched(Bytes, Option<CacheEntry>),
    /// They stay in their file until it is known how many are needed.
    InFile(FileRange),
    /// A whole file.
    Mapped(FileMapping),
    /// The voxels of an array in memory, which no cache needs to hold again.
    Resident(Bytes),
}

impl From<Bytes> for StoredBytes {
    fn from(bytes: Bytes) -> Self {
        Self(Storage::Fetched(bytes, None))
    }
}

impl From<Vec<u8>> for StoredBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl StoredBytes {
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Storage::Fetched(bytes, _) | Storage::Resident(bytes) => bytes.len(),
            Storage::InFile(range) => range.len(),
            Storage::Mapped(mapping) => mapping.len(),
        }
    }

    /// The bytes, unless they are still in a local file.
    pub(crate) fn in_memory(&self) -> Option<&Bytes> {
        match &self.0 {
            Storage::Fetched(bytes, _) | Storage::Resident(bytes) => Some(bytes),
            Storage::InFile(_) | Storage::Mapped(_) => None,
        }
    }

    pub(crate) fn read(&self) -> Result<Bytes> {
        match &self.0 {
            Storage::Fetched(bytes, _) | Storage::Resident(bytes) => Ok(bytes.clone()),
            Storage::InFile(range) => range.read(),
            Storage::Mapped(mapping) => mapping.read(Bytes::copy_from_slice),
        }
    }

    /// Copies the bytes to `out`, which must be as long.
    pub(crate) fn read_into(&self, out: &mut [u8]) -> Result<()> {
        match &self.0 {
            Storage::Fetched(bytes, _) | Storage::Resident(bytes) => out.copy_from_slice(bytes),
            Storage::InFile(range) => range.read_at(0, out)?,
            Storage::Mapped(mapping) => mapping.read(|bytes| out.copy_from_slice(bytes))?,
        }
        Ok(())
    }

    pub(crate) fn cache_entry(&self) -> Option<&CacheEntry> {
        match &self.0 {
            Storage::Fetched(_, entry) => entry.as_ref(),
            _ => None,
        }
    }

    /// Takes bytes that are of no use out of the disk cache.
    pub(crate) fn discard(&self) {
        self.cache_entry().inspect(|entry| entry.remove());
    }
}

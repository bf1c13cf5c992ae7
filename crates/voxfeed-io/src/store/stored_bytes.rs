use std::{
    io::{BufRead, BufReader, Cursor},
    ops::Range,
};

use bytes::Bytes;

use super::{FileMapping, FileRange, archive::ZippedFile, remote::CacheEntry};
use crate::Result;

/// Small enough to stay in a core's own cache.
const BUFFER_BYTES: usize = 128 << 10;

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
    /// The voxels of an array in memory or in a scratch file, which no cache needs to hold again.
    Resident(Bytes),
    Zipped(Box<ZippedFile>),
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
            Storage::Zipped(file) => file.len,
        }
    }

    /// The bytes, unless they are still in a local file or an archive.
    pub(crate) fn in_memory(&self) -> Option<&Bytes> {
        match &self.0 {
            Storage::Fetched(bytes, _) | Storage::Resident(bytes) => Some(bytes),
            Storage::InFile(_) | Storage::Mapped(_) | Storage::Zipped(_) => None,
        }
    }

    pub(crate) fn read(&self) -> Result<Bytes> {
        match &self.0 {
            Storage::Fetched(bytes, _) | Storage::Resident(bytes) => Ok(bytes.clone()),
            Storage::InFile(range) => range.read(),
            Storage::Mapped(mapping) => mapping.read(Bytes::copy_from_slice),
            Storage::Zipped(file) => file.read(),
        }
    }

    /// Reads the bytes in order, without holding all of a local file in memory.
    pub(crate) fn reader(&self) -> Result<Box<dyn BufRead + '_>> {
        Ok(match &self.0 {
            Storage::InFile(range) => {
                Box::new(BufReader::with_capacity(BUFFER_BYTES.min(range.len()), range.reader()))
            }
            _ => Box::new(Cursor::new(self.read()?)),
        })
    }

    /// The part `range` of the bytes, in which it must lie.
    pub(crate) fn slice(self, range: Range<usize>) -> Result<Self> {
        Ok(Self(match self.0 {
            Storage::InFile(file) => Storage::InFile(file.slice(range)),
            Storage::Mapped(mapping) => {
                Storage::Fetched(mapping.read(|all| Bytes::copy_from_slice(&all[range]))?, None)
            }
            _ => Storage::Fetched(self.read()?.slice(range), self.cache_entry().cloned()),
        }))
    }

    /// Splits off the first `len` bytes, or all if there are fewer.
    pub(crate) fn split_header(self, len: usize) -> Result<(Vec<u8>, Self)> {
        let all = self.len();
        let (whole, mut header) = (self.slice(0..all)?, vec![0; len.min(all)]);
        match &whole.0 {
            Storage::InFile(file) => file.read_at(0, &mut header)?,
            _ => header.copy_from_slice(&whole.read()?[..len.min(all)]),
        }
        Ok((header, whole.slice(len.min(all)..all)?))
    }

    /// Copies the bytes to `out`, which must be as long.
    pub(crate) fn read_into(&self, out: &mut [u8]) -> Result<()> {
        match &self.0 {
            Storage::Fetched(bytes, _) | Storage::Resident(bytes) => out.copy_from_slice(bytes),
            Storage::InFile(range) => range.read_at(0, out)?,
            Storage::Mapped(mapping) => mapping.read(|bytes| out.copy_from_slice(bytes))?,
            Storage::Zipped(file) => out.copy_from_slice(&file.read()?),
        }
        Ok(())
    }

    pub(crate) fn cache_entry(&self) -> Option<&CacheEntry> {
        match &self.0 {
            Storage::Fetched(_, entry) => entry.as_ref(),
            Storage::Zipped(file) => file.stored.cache_entry(),
            _ => None,
        }
    }

    /// Takes bytes that are of no use out of the disk cache.
    pub(crate) fn discard(&self) {
        self.cache_entry().inspect(|entry| entry.remove());
    }
}

//! The bytes of local files.

use std::{
    fs::{DirEntry, File},
    io::{self, Read},
    ops::Range,
    path::Path,
};

use bytes::Bytes;
use positioned_io::ReadAt;

use super::{Entry, FilePart, Span};
use crate::{Error, Result, buffer::zeroed};

/// A stretch of an open file, none of which has been read.
pub(crate) struct FileRange {
    file: File,
    start: u64,
    len: usize,
    file_len: u64,
}

impl FileRange {
    /// `None` if there is no such file. The range stops where the file does.
    pub(super) fn open(path: &Path, span: &Span) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return absent(path),
            file => file?,
        };
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
        }
        let (file_len, range) = (metadata.len(), span.within(metadata.len()));
        Ok(Some(Self {
            file,
            start: range.start,
            len: (range.end - range.start) as usize,
            file_len,
        }))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Fills `out` from `offset` within the range.
    pub fn read_at(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(self.start + offset as u64, out).map_err(|error| {
            match error.kind() {
                io::ErrorKind::UnexpectedEof => has_changed(),
                _ => error.into(),
            }
        })
    }

    pub fn read(&self) -> Result<Bytes> {
        let mut bytes = zeroed(self.len)?;
        self.read_at(0, &mut bytes)?;
        Ok(bytes.into())
    }

    /// The part `range` of this range, in which it must lie.
    pub(super) fn slice(self, range: Range<usize>) -> Self {
        Self { start: self.start + range.start as u64, len: range.len(), ..self }
    }

    pub(super) fn reader(&self) -> impl Read {
        RangeReader { range: self, position: 0 }
    }
}

struct RangeReader<'a> {
    range: &'a FileRange,
    position: usize,
}

impl Read for RangeReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len().min(self.range.len - self.position);
        self.range.read_at(self.position, &mut out[..len]).map_err(io::Error::other)?;
        self.position += len;
        Ok(len)
    }
}

/// A file behind a dangling link is lost, not absent, and must not read as the fill value.
fn absent<T>(path: &Path) -> Result<Option<T>> {
    match path.ancestors().take_while(|path| !path.exists()).find(|path| path.is_symlink()) {
        Some(link) => Err(Error::not_found(format!("the link {} leads nowhere", link.display()))),
        None => Ok(None),
    }
}

pub(super) fn has_disappeared() -> Error {
    Error::not_found("its file has disappeared")
}

pub(super) fn has_changed() -> Error {
    Error::corrupt("its file was cut short or rewritten while it was in use")
}

pub(super) fn read(path: &Path, span: &Span) -> Result<Option<FilePart>> {
    let read = |range: FileRange| Ok(FilePart { bytes: range.read()?, file_len: range.file_len });
    FileRange::open(path, span)?.map(read).transpose()
}

pub(super) fn entries(folder: &Path) -> Result<Vec<Entry>> {
    let entry = |entry: io::Result<DirEntry>| {
        let entry = entry?;
        let kind = entry.file_type()?;
        let is_folder = kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
        Ok(Entry { name: entry.file_name(), is_folder })
    };
    folder.read_dir()?.map(entry).collect()
}

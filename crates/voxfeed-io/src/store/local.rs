//! The bytes of local files.

use std::{fs::File, io, path::Path};

use bytes::Bytes;
use memmap2::MmapOptions;
use positioned_io::ReadAt;

use super::Span;

/// Below this size, reading costs less than mapping.
const MIN_MAPPED_BYTES: usize = 256 << 10;

/// A stretch of an open file, none of which has been read.
pub(crate) struct FileRange {
    file: File,
    start: u64,
    len: usize,
}

impl FileRange {
    /// `None` if there is no such file. The range stops where the file does.
    pub(super) fn open(path: &Path, span: Span) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return absent(path),
            file => file?,
        };
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let size = metadata.len();
        let (start, end) = match span {
            Span::Whole => (0, size),
            Span::Range(range) => (range.start.min(size), range.end.min(size)),
            Span::Last(len) => (size.saturating_sub(len), size),
        };
        Ok(Some(Self { file, start, len: end.saturating_sub(start) as usize }))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Fills `out` from `offset` within the range.
    pub fn read_at(&self, offset: usize, out: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(self.start + offset as u64, out)
    }

    pub fn read(&self) -> io::Result<Bytes> {
        let mut bytes = bytemuck::allocation::try_zeroed_vec(self.len)
            .map_err(|()| io::ErrorKind::OutOfMemory)?;
        self.read_at(0, &mut bytes)?;
        Ok(bytes.into())
    }

    /// A long range is mapped, so only the pages that are touched are ever read.
    pub(super) fn map(&self) -> io::Result<Bytes> {
        if self.len < MIN_MAPPED_BYTES {
            return self.read();
        }
        // SAFETY: the map is read-only and lies within the file. That nobody changes a file in
        // place while it is being read is a documented condition of `Volume::open`.
        let map = unsafe { MmapOptions::new().offset(self.start).len(self.len).map(&self.file)? };
        Ok(Bytes::from_owner(map))
    }
}

/// A file behind a dangling link is lost, not absent, and must not read as the fill value.
fn absent<T>(path: &Path) -> io::Result<Option<T>> {
    match path.ancestors().take_while(|path| !path.exists()).find(|path| path.is_symlink()) {
        Some(link) => Err(io::Error::other(format!("the link {} leads nowhere", link.display()))),
        None => Ok(None),
    }
}

pub(super) fn read(path: &Path, span: Span) -> io::Result<Option<Bytes>> {
    FileRange::open(path, span)?.map(|range| range.map()).transpose()
}

//! The bytes of local files.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use bytes::Bytes;
use memmap2::MmapOptions;

use super::Span;

/// Below this size, reading costs less than mapping.
const MIN_MAPPED_BYTES: usize = 256 << 10;

/// A long span is mapped, so only the pages that are touched are ever read.
pub(super) fn read(path: &Path, span: Span) -> io::Result<Option<Bytes>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return absent(path),
        file => file?,
    };
    let size = file.metadata()?.len();
    let (start, end) = match span {
        Span::Whole => (0, size),
        Span::Range(range) => (range.start.min(size), range.end.min(size)),
        Span::Last(len) => (size.saturating_sub(len), size),
    };
    let len = end.saturating_sub(start) as usize;
    if len < MIN_MAPPED_BYTES {
        let mut bytes = vec![0; len];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        return Ok(Some(bytes.into()));
    }
    // SAFETY: the map is read-only and lies within the file. That nobody changes a file in place
    // while it is being read is a documented condition of `Volume::open`.
    let map = unsafe { MmapOptions::new().offset(start).len(len).map(&file)? };
    Ok(Some(Bytes::from_owner(map)))
}

/// A file behind a dangling link is lost, not absent, and must not read as the fill value.
fn absent(path: &Path) -> io::Result<Option<Bytes>> {
    match path.ancestors().take_while(|path| !path.exists()).find(|path| path.is_symlink()) {
        Some(link) => Err(io::Error::other(format!("the link {} leads nowhere", link.display()))),
        None => Ok(None),
    }
}

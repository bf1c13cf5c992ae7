//! The bytes of local files.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use bytes::Bytes;
use memmap2::Mmap;

/// Below this size, reading a file costs less than mapping it.
const MIN_MAPPED_BYTES: u64 = 256 << 10;

/// A file's bytes. A large file is mapped, so only the pages that are touched are ever read.
pub(crate) fn map_or_read(path: &Path) -> io::Result<Bytes> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    if length < MIN_MAPPED_BYTES {
        let mut bytes = Vec::with_capacity(length as usize);
        file.read_to_end(&mut bytes)?;
        return Ok(bytes.into());
    }
    // SAFETY: the map is read-only and as long as the file. That nobody changes a file in place
    // while it is being read is a documented condition of `Volume::open`.
    Ok(Bytes::from_owner(unsafe { Mmap::map(&file)? }))
}

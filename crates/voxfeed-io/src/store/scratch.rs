//! Inflated streams on the local disk, for those that the host's cache cannot keep.
//!
//! The files have no names, so the system deletes them however the process ends. They are mapped,
//! and so hold no file open. Their pages of zeros are holes, so labels take little of the disk.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    sync::Mutex,
    time::Instant,
};

use bytes::Bytes;
use memmap2::Mmap;

use crate::sync::lock;

/// The most that one process keeps.
const BUDGET_BYTES: u64 = 32 << 30;
/// An image, its labels and its other modalities are kept even past the budget.
const LEAST_FILES: usize = 8;
/// Each file takes one of the 65,530 mappings that Linux gives a process.
const MOST_FILES: usize = 8192;
/// All files take at most one part in this many of what would be free on the disk without them.
const DISK_SHARE: u64 = 4;
const PAGE_BYTES: usize = 4096;

static FILES: Mutex<Files> = Mutex::new(Files(BTreeMap::new()));

/// By the ids of their streams.
struct Files(BTreeMap<u64, Kept>);

struct Kept {
    bytes: Bytes,
    /// The bytes that are not holes.
    on_disk: u64,
    used: Instant,
}

/// A file that is written from its start, and skips pages of zeros.
struct Sparse {
    file: File,
    written: u64,
}

impl Write for Sparse {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_hole = |page: &[u8]| page == [0; PAGE_BYTES];
        let starts_with_hole = bytes.chunks(PAGE_BYTES).next().is_some_and(is_hole);
        let alike = bytes.chunks(PAGE_BYTES).take_while(|page| is_hole(page) == starts_with_hole);
        let len = alike.map(<[u8]>::len).sum();
        if starts_with_hole {
            self.file.seek_relative(len as i64)?;
        } else {
            self.file.write_all(&bytes[..len])?;
            self.written += len as u64;
        }
        Ok(len)
    }

    /// A hole at the end exists only once the file is that long.
    fn flush(&mut self) -> io::Result<()> {
        let end = self.file.stream_position()?;
        self.file.set_len(end)
    }
}

impl Files {
    fn bytes(&self) -> u64 {
        self.0.values().map(|file| file.on_disk).sum()
    }

    /// Whether a further file of `len` bytes is within the budget, on a disk with so many `free` bytes.
    fn has_room(&self, len: u64, free: u64) -> bool {
        let held = self.bytes();
        let budget = BUDGET_BYTES.min(free.saturating_add(held) / DISK_SHARE);
        self.0.len() < MOST_FILES && held.saturating_add(len) <= budget
    }

    /// Drops the files that were used longest ago, and says whether one of `len` bytes then fits on the disk.
    fn make_room(&mut self, len: u64, mut free: u64) -> bool {
        if len > free.saturating_add(self.bytes()) {
            return false;
        }
        while len > free || self.0.len() >= LEAST_FILES && !self.has_room(len, free) {
            let oldest = self.0.iter().min_by_key(|(_, file)| file.used).map(|(&id, _)| id);
            free += oldest.and_then(|id| self.0.remove(&id)).map_or(0, |file| file.on_disk);
        }
        true
    }
}

/// `/tmp` comes last, because many systems keep it in memory.
pub(super) fn folder() -> PathBuf {
    let is_writable =
        |folder: &&str| rustix::fs::access(*folder, rustix::fs::Access::WRITE_OK).is_ok();
    let chosen = env::var_os("TMPDIR").filter(|it| !it.is_empty()).map(PathBuf::from);
    chosen.unwrap_or_else(|| Some("/var/tmp").filter(is_writable).unwrap_or("/tmp").into())
}

fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub(super) fn get(id: u64) -> Option<Bytes> {
    lock(&FILES).0.get_mut(&id).map(|file| {
        file.used = Instant::now();
        file.bytes.clone()
    })
}

pub(super) fn remove(id: u64) {
    // Unmapping takes time, so it comes after the lock.
    let _file = lock(&FILES).0.remove(&id);
}

/// Whether a file of `len` bytes would displace no other.
pub(super) fn has_spare_room(len: u64) -> bool {
    free_bytes(&folder()).is_ok_and(|free| lock(&FILES).has_room(len, free))
}

/// Keeps the `len` bytes that `write` writes.
pub(super) fn insert(
    id: u64,
    len: u64,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Bytes> {
    let folder = folder();
    let free = free_bytes(&folder)?;
    if !lock(&FILES).make_room(len, free) {
        return Err(io::ErrorKind::StorageFull.into());
    }
    let mut sparse = Sparse { file: tempfile::tempfile_in(folder)?, written: 0 };
    write(&mut sparse)?;
    sparse.flush()?;
    // SAFETY: the file has no name and is closed after this, so nothing can change it.
    let bytes = Bytes::from_owner(unsafe { Mmap::map(&sparse.file)? });
    lock(&FILES)
        .0
        .insert(id, Kept { bytes: bytes.clone(), on_disk: sparse.written, used: Instant::now() });
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Files of 100 bytes, of which the first was used last.
    fn files(count: u64) -> Files {
        let now = Instant::now();
        let used = |id| now + Duration::from_secs(if id == 0 { count } else { id });
        Files(
            (0..count)
                .map(|id| (id, Kept { bytes: Bytes::new(), on_disk: 100, used: used(id) }))
                .collect(),
        )
    }

    #[test]
    fn pages_of_zeros_read_back_and_take_no_room() {
        let mut bytes = vec![0; 9 * PAGE_BYTES];
        (bytes[PAGE_BYTES], bytes[3 * PAGE_BYTES - 1], bytes[5 * PAGE_BYTES + 7]) = (1, 2, 3);
        let kept = insert(u64::MAX, bytes.len() as u64, |file| file.write_all(&bytes)).unwrap();
        assert_eq!(kept, bytes);
        assert_eq!(lock(&FILES).0.remove(&u64::MAX).unwrap().on_disk, 3 * PAGE_BYTES as u64);
    }

    #[test]
    fn old_files_go_to_keep_within_a_share_of_the_disk() {
        for (len, free, fits, kept) in [
            (100, 9000, true, 12),
            // A quarter of the disk holds ten files.
            (100, 2800, true, 9),
            (900, 2800, true, LEAST_FILES - 1),
            (1000, 0, true, 2),
            (1300, 0, false, 12),
        ] {
            let mut files = files(12);
            assert_eq!(
                (files.make_room(len, free), files.0.len()),
                (fits, kept),
                "{len} of {free}"
            );
            assert!(files.0.contains_key(&0));
        }
    }
}

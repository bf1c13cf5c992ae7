//! Inflated streams on the local disk, for those that the host's cache cannot keep.
//!
//! The files have no names, so the system deletes them however the process ends. They are mapped,
//! and so hold no file open.

use std::{
    env,
    io::{self, BufWriter, Write},
    path::PathBuf,
    sync::LazyLock,
};

use bytes::Bytes;
use memmap2::Mmap;
use quick_cache::{Weighter, sync::Cache};

use crate::{Error, Result, source::weighted_cache};

/// What one process keeps. Beyond it, the files that were used least go.
const BUDGET_BYTES: u64 = 32 << 30;
/// An image, its labels and its other modalities are kept however large they are.
const LEAST_FILES: u64 = 8;
/// Each file takes one of the 65,530 mappings that Linux gives a process.
const MOST_FILES: u64 = 8192;
/// Files that only save time take at most one part in this many of the disk's free space.
const SPARE_SHARE: u64 = 4;
const BUFFER_BYTES: usize = 1 << 20;

/// By the ids of their streams.
static FILES: LazyLock<Cache<u64, Bytes, ByLength>> =
    LazyLock::new(|| weighted_cache(BUDGET_BYTES as usize, ByLength));

#[derive(Clone)]
struct ByLength;

impl Weighter<u64, Bytes> for ByLength {
    fn weight(&self, _: &u64, file: &Bytes) -> u64 {
        weight(file.len() as u64)
    }
}

fn weight(len: u64) -> u64 {
    len.clamp(BUDGET_BYTES / MOST_FILES, BUDGET_BYTES / LEAST_FILES)
}

/// The default is not `/tmp`, which many systems keep in memory.
fn folder() -> PathBuf {
    env::var_os("TMPDIR").filter(|it| !it.is_empty()).map_or_else(|| "/var/tmp".into(), Into::into)
}

fn free_bytes() -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder())?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub(crate) fn get(id: u64) -> Option<Bytes> {
    FILES.get(&id)
}

pub(crate) fn remove(id: u64) {
    FILES.remove(&id);
}

/// Whether a file of `len` bytes would displace no other, and leave most of the disk free.
pub(crate) fn has_spare_room(len: u64) -> bool {
    let (held, total) = (FILES.weight(), FILES.weight().saturating_add(len.max(weight(len))));
    total <= BUDGET_BYTES - BUDGET_BYTES / LEAST_FILES
        && free_bytes().is_ok_and(|free| total <= free.saturating_add(held) / SPARE_SHARE)
}

/// Keeps the `len` bytes that `write` writes. The outer error is the disk's, and the inner one that of `write`.
pub(crate) fn insert(
    id: u64,
    len: u64,
    write: impl FnOnce(&mut dyn Write) -> io::Result<Result<()>>,
) -> Result<Result<Bytes>> {
    let create = || -> io::Result<_> {
        if len > free_bytes()? {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(folder())?);
        if let Err(error) = write(&mut file)? {
            return Ok(Err(error));
        }
        // SAFETY: the file has no name and is closed after this, so nothing can change it.
        let bytes = Bytes::from_owner(unsafe { Mmap::map(&file.into_inner()?)? });
        FILES.insert(id, bytes.clone());
        Ok(Ok(bytes))
    };
    create().map_err(|cause| {
        Error::from(cause).context(format!(
            "cannot inflate its {len} bytes into {}, for which TMPDIR can name another folder",
            folder().display()
        ))
    })
}

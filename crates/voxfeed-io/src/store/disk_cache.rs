//! Fetched chunks on a local disk.
//!
//! An entry is a file named by the hash of its request. It holds a checksum of that name and the
//! rest of the file, a byte that says whether the chunk exists, and the chunk. It is renamed into
//! place and checked on every read, so processes need no lock, and a torn entry is a miss.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use bytes::Bytes;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::{CacheCounts, Error, Result};

/// The format's version is in this name. Nothing outside this subfolder is ever deleted.
const FOLDER: &str = "voxfeed-chunks-v1";
const CHECKSUM_BYTES: usize = 16;
/// What a file takes on most disks, however short it is.
const DISK_BLOCK_BYTES: u64 = 4096;
/// A process measures the folder each time it has written one part in this many of the budget.
const SWEEPS_PER_BUDGET: u64 = 16;

/// A folder that keeps the chunks of remote volumes, within a budget. Processes may share it.
///
/// Entries never expire, so a volume must not change under its URL.
#[derive(Clone, Debug)]
pub struct DiskCache(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    folder: PathBuf,
    budget: u64,
    written_since_sweep: Mutex<u64>,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl DiskCache {
    /// Opens or makes a cache of at most `bytes` in `folder`.
    pub fn new(folder: impl AsRef<Path>, bytes: u64) -> Result<Self> {
        let open = || {
            let folder = std::path::absolute(folder.as_ref().join(FOLDER))?;
            fs::create_dir_all(&folder)?;
            let shared = Shared {
                folder,
                budget: bytes,
                written_since_sweep: 0.into(),
                hits: 0.into(),
                misses: 0.into(),
            };
            shared.sweep()?;
            Ok(Self(Arc::new(shared)))
        };
        open().map_err(|cause| Error::io(folder.as_ref(), cause))
    }

    /// The lookups of this cache and its clones.
    pub fn counts(&self) -> CacheCounts {
        CacheCounts {
            hits: self.0.hits.load(Ordering::Relaxed),
            misses: self.0.misses.load(Ordering::Relaxed),
        }
    }

    pub(super) fn entry(&self, request: &str) -> Entry {
        Entry { cache: Arc::clone(&self.0), name: xxh3_128(request.as_bytes()) }
    }
}

impl Shared {
    fn headroom(&self) -> u64 {
        self.budget / SWEEPS_PER_BUDGET
    }

    /// Deletes the least recently used files, drafts of killed processes included, to leave headroom.
    fn sweep(&self) -> io::Result<()> {
        // Another process may delete any file at any time.
        let describe = |file: fs::DirEntry| {
            let metadata = file.metadata().ok()?;
            Some((
                metadata.modified().ok()?,
                metadata.len().next_multiple_of(DISK_BLOCK_BYTES),
                file.path(),
            ))
        };
        let mut files: Vec<_> = self.folder.read_dir()?.flatten().filter_map(describe).collect();
        files.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in files.into_iter().rev() {
            total += bytes;
            if total > self.budget - self.headroom() {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    cache: Arc<Shared>,
    name: u128,
}

impl Entry {
    fn path(&self) -> PathBuf {
        self.cache.folder.join(format!("{:032x}", self.name))
    }

    fn checksum(&self, exists: u8, chunk: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let mut hasher = Xxh3::new();
        [&self.name.to_le_bytes()[..], &[exists], chunk]
            .into_iter()
            .for_each(|part| hasher.update(part));
        hasher.digest128().to_le_bytes()
    }

    /// `None` for a miss, and `Some(None)` for a chunk that is known to be absent.
    pub fn load(&self) -> Option<Option<Bytes>> {
        let read = || {
            let file = Bytes::from(fs::read(self.path()).ok()?);
            let (&[ref checksum @ .., exists], chunk) =
                file.split_first_chunk::<{ CHECKSUM_BYTES + 1 }>()?;
            (*checksum == self.checksum(exists, chunk))
                .then(|| (exists == 1).then(|| file.slice_ref(chunk)))
        };
        let cached = read();
        if cached.is_some() {
            // Sweeps go by this time. If it cannot be set, the entry only goes sooner.
            let _ = File::open(self.path()).and_then(|file| file.set_modified(SystemTime::now()));
        }
        (if cached.is_some() { &self.cache.hits } else { &self.cache.misses })
            .fetch_add(1, Ordering::Relaxed);
        cached
    }

    /// The chunk is in hand, so a full or read-only disk costs a later miss and is no error.
    pub fn store(&self, chunk: Option<&[u8]>) {
        let _ = self.try_store(u8::from(chunk.is_some()), chunk.unwrap_or_default());
    }

    fn try_store(&self, exists: u8, chunk: &[u8]) -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(&self.cache.folder)?;
        [&self.checksum(exists, chunk)[..], &[exists], chunk]
            .into_iter()
            .try_for_each(|part| draft.write_all(part))?;
        let bytes = draft.persist(self.path())?.metadata()?.len();

        let mut written =
            self.cache.written_since_sweep.lock().unwrap_or_else(PoisonError::into_inner);
        *written += bytes.next_multiple_of(DISK_BLOCK_BYTES);
        if *written > self.cache.headroom() {
            *written = 0;
            self.cache.sweep()?;
        }
        Ok(())
    }
}

//! Fetched chunks on a local disk.
//!
//! An entry is a file named by the hash of its request. It holds a checksum of that name and the
//! rest of the file, the length of the remote file, the chunk, and the remote file's stamp. It is renamed
//! into place and checked on every read, so processes need no lock, and a torn entry is a miss.
//!
//! Entries of version 1 have no stamp. The checksum's seed tells the versions apart.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use bytes::{Buf, Bytes};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::{Stamp, response::Response};
use crate::{Error, Result, store::FilePart, sync::lock};

/// Entries of all versions share this subfolder and its budget. Nothing outside it is ever deleted.
const FOLDER: &str = "voxfeed-chunks-v1";
/// The seed of the checksum of an entry of version 2. That of version 1 is 0.
const SEED: u64 = 2;
/// The length that is stored for a file that does not exist.
const ABSENT: u64 = u64::MAX;
/// A chunk may be absent only because its upload had not ended, or a disk was not mounted.
const ABSENCE_LASTS: Duration = Duration::from_hours(24);
/// What a file takes on most disks, however short it is.
const DISK_BLOCK_BYTES: u64 = 4096;
/// A process measures the folder each time it has written one part in this many of the budget.
const SWEEPS_PER_BUDGET: u64 = 16;

/// How often a cache was asked for a chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheCounts {
    /// The lookups for which the cache had the chunk, or was already loading it.
    pub hits: u64,
    /// The lookups for which the chunk had to be loaded.
    pub misses: u64,
}

impl CacheCounts {
    pub(crate) fn of(hits: &AtomicU64, misses: &AtomicU64) -> Self {
        Self { hits: hits.load(Ordering::Relaxed), misses: misses.load(Ordering::Relaxed) }
    }
}

/// A folder that keeps the chunks of remote volumes, within a budget. Processes may share it.
///
/// Before a volume first uses what is kept of a file, it asks the server whether that file has changed.
/// [`RemoteOptions::immutable`](crate::RemoteOptions::immutable) spares those requests.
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
    ///
    /// # Errors
    ///
    /// If the folder cannot be made or listed.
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

    /// The hits and misses of this cache and its clones.
    pub fn counts(&self) -> CacheCounts {
        CacheCounts::of(&self.0.hits, &self.0.misses)
    }

    /// The bytes that were [kept](Self::keep) under `name`, unless they have gone or are damaged.
    pub fn recall(&self, name: &str) -> Option<Bytes> {
        Some(self.entry(name).load()?.part?.bytes)
    }

    /// Keeps `bytes`, such as what was computed from a volume, under `name`. A failure is only a
    /// warning.
    pub fn keep(&self, name: &str, bytes: Vec<u8>) {
        let part = FilePart { file_len: bytes.len() as u64, bytes: bytes.into() };
        self.entry(name).store(Some(&part), Stamp(0));
    }

    pub(super) fn entry(&self, request: &str) -> CacheEntry {
        CacheEntry { cache: Arc::clone(&self.0), name: xxh3_128(request.as_bytes()) }
    }
}

impl Shared {
    fn headroom(&self) -> u64 {
        self.budget / SWEEPS_PER_BUDGET
    }

    /// Deletes the least recently used files, temporary ones of killed processes included, to leave headroom.
    fn sweep(&self) -> io::Result<()> {
        // The folder is listed twice, since the names of all its files could take much memory.
        let mut ranks: Vec<_> =
            self.folder.read_dir()?.flatten().filter_map(|it| Rank::of(&it)).collect();
        ranks.sort_unstable();
        let mut total = 0;
        let newest_to_go = ranks.into_iter().rfind(|rank| {
            total += rank.bytes;
            total > self.budget - self.headroom()
        });
        let Some(newest_to_go) = newest_to_go else { return Ok(()) };
        for file in self.folder.read_dir()?.flatten() {
            if Rank::of(&file).is_some_and(|rank| rank <= newest_to_go) {
                let _ = fs::remove_file(file.path());
            }
        }
        Ok(())
    }
}

/// A file's place in the order in which files are deleted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    used: SystemTime,
    bytes: u64,
    inode: u64,
}

impl Rank {
    /// `None` if the file has gone, as another process may delete any at any time.
    fn of(file: &fs::DirEntry) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        let bytes = metadata.len().next_multiple_of(DISK_BLOCK_BYTES);
        Some(Self { used: metadata.modified().ok()?, bytes, inode: metadata.ino() })
    }
}

#[derive(Clone)]
pub(crate) struct CacheEntry {
    cache: Arc<Shared>,
    name: u128,
}

impl CacheEntry {
    fn path(&self) -> PathBuf {
        self.cache.folder.join(format!("{:032x}", self.name))
    }

    fn checksum(&self, seed: u64, contents: &[&[u8]]) -> u128 {
        let mut hasher = Xxh3::with_seed(seed);
        hasher.update(&self.name.to_le_bytes());
        contents.iter().for_each(|piece| hasher.update(piece));
        hasher.digest128()
    }

    /// The response that was kept, if the entry is there and sound.
    pub(super) fn load(&self) -> Option<Response> {
        let mut bytes = Bytes::from(fs::read(self.path()).ok()?);
        let checksum = bytes.try_get_u128_le().ok()?;
        let stamp = if checksum == self.checksum(SEED, &[&bytes]) {
            Some(Stamp(bytes.split_off(bytes.len().checked_sub(size_of::<u128>())?).get_u128_le()))
        } else {
            (checksum == self.checksum(0, &[&bytes])).then_some(None)?
        };
        let (file_len, file) = (bytes.try_get_u64_le().ok()?, File::open(self.path()).ok()?);
        if file_len == ABSENT {
            let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            return (age < ABSENCE_LASTS).then_some(Response { part: None, stamp });
        }
        // Sweeps go by this time. If it cannot be set, the entry only goes sooner.
        let _ = file.set_modified(SystemTime::now());
        Some(Response { part: Some(FilePart { bytes, file_len }), stamp })
    }

    pub(super) fn count(&self, is_hit: bool) {
        (if is_hit { &self.cache.hits } else { &self.cache.misses })
            .fetch_add(1, Ordering::Relaxed);
    }

    /// If the file cannot be deleted, it goes on failing, and is never served as voxels.
    pub fn remove(&self) {
        let _ = fs::remove_file(self.path());
    }

    /// The chunk is in hand, so a full or read-only disk costs a later miss and is no error.
    pub(super) fn store(&self, part: Option<&FilePart>, stamp: Stamp) {
        let (file_len, chunk) = part.map_or((ABSENT, &[][..]), |it| (it.file_len, &it.bytes));
        if let Err(error) =
            self.try_store(&[&file_len.to_le_bytes(), chunk, &stamp.0.to_le_bytes()])
        {
            tracing::warn!("{}: an entry was not kept: {error}", self.cache.folder.display());
        }
    }

    fn try_store(&self, contents: &[&[u8]]) -> io::Result<()> {
        // `File` gives the usual permissions, so that users can share a cache.
        let mut temporary =
            tempfile::Builder::new().make_in(&self.cache.folder, |path| File::create_new(path))?;
        temporary.write_all(&self.checksum(SEED, contents).to_le_bytes())?;
        contents.iter().try_for_each(|piece| temporary.write_all(piece))?;
        let bytes = temporary.persist(self.path())?.metadata()?.len();

        let mut written = lock(&self.cache.written_since_sweep);
        *written += bytes.next_multiple_of(DISK_BLOCK_BYTES);
        if *written > self.cache.headroom() {
            *written = 0;
            self.cache.sweep()?;
        }
        Ok(())
    }
}

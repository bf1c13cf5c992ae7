//! The hidden folder that an output grows in, and the removal of those that dead runs have left.
//!
//! Its name follows from the output's, so a rerun finds it without listing anything. A run holds a
//! lock in it, which the system releases however that run ends.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::TempDir;
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

/// Holds the name of its owner's machine.
const LOCK: &str = "lock";
/// Where the folder that an output replaces waits, until the new one is in its place.
const OLD: &str = "old";
/// On some clusters a lock binds only its own machine. Another machine's run is dead after this long without a write.
const SILENCE: Duration = Duration::from_mins(10);

/// The folder in which an output is written before it gets its name. It is deleted on drop.
pub(super) struct StagingFolder {
    /// A subfolder with a random name, so that no other run can ever publish this one's files.
    own: TempDir,
    slot: Slot,
}

/// One of the numbered folders for an output. Runs that write it at the same time have one each.
struct Slot {
    folder: PathBuf,
    /// `None` only during `drop`.
    lock: Option<File>,
}

impl StagingFolder {
    /// Beside `target`, so that the last step is a rename within one file system.
    pub fn new(target: &Path) -> io::Result<Self> {
        let name = xxh3_64(target.file_name().unwrap_or_default().as_encoded_bytes());
        let mut folders =
            (0u64..).map(|number| target.with_file_name(format!(".voxfeed-{name:016x}-{number}")));
        let slot = folders
            .find_map(|folder| Slot::take(folder, target).transpose())
            .expect("they never end")?;
        for later in folders.take_while(|folder| folder.exists()) {
            // Taking a dead run's folder clears it. One that cannot be taken is not ours to clear.
            drop(Slot::take(later, target));
        }
        Ok(Self { own: TempDir::new_in(&slot.folder)?, slot })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.own.path().join(name)
    }

    /// Should this run die while the old output lies here, the next puts it back.
    pub fn aside(&self) -> PathBuf {
        self.slot.folder.join(OLD)
    }
}

impl Slot {
    /// `None` if another run, or another user, has it.
    fn take(folder: PathBuf, target: &Path) -> io::Result<Option<Self>> {
        let is_new = match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
            created => created.map(|()| true)?,
        };
        let is_private = |folder: fs::Metadata| folder.is_dir() && folder.mode() & 0o077 == 0;
        if !is_new && !folder.symlink_metadata().is_ok_and(is_private) {
            return Ok(None);
        }
        let path = folder.join(LOCK);
        let mut lock = match File::options().read(true).write(true).create_new(is_new).open(&path) {
            Err(_) if !is_new => return Ok(None),
            lock => lock.inspect_err(|_| drop(fs::remove_dir(&folder)))?,
        };
        let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        if !is_new && !is_abandoned(&lock, &folder, &machine) {
            return Ok(None);
        }
        // A file system without locks still has working outputs, and only keeps what dead runs leave.
        if is_new {
            let _ = lock.lock();
        }
        if !is_new && target.symlink_metadata().is_err() && folder.join(OLD).exists() {
            fs::rename(folder.join(OLD), target)?;
        }
        let slot = Self { lock: Some(lock.try_clone()?), folder };
        slot.clear()?;
        lock.set_len(0).and_then(|()| io::Seek::rewind(&mut lock))?;
        lock.write_all(machine.as_bytes())?;
        Ok(Some(slot))
    }

    fn clear(&self) -> io::Result<()> {
        for entry in self.folder.read_dir()? {
            let path = entry?.path();
            if path.file_name() != Some(OsStr::new(LOCK)) {
                fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path))?;
            }
        }
        Ok(())
    }
}

/// Takes the lock, and says whether the run that had it is dead.
fn is_abandoned(lock: &File, folder: &Path, machine: &str) -> bool {
    // A run that ends removes the file, and another may have made a new one since.
    let is_still_there = || {
        lock.metadata()
            .ok()
            .zip(folder.join(LOCK).metadata().ok())
            .is_some_and(|(ours, now)| ours.ino() == now.ino())
    };
    let is_silent = || {
        let age = |entry: walkdir::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        WalkDir::new(folder)
            .into_iter()
            .flatten()
            .all(|entry| age(entry).is_some_and(|age| age > SILENCE))
    };
    lock.try_lock().is_ok()
        && is_still_there()
        && (io::read_to_string(lock).is_ok_and(|owner| owner == machine && !owner.is_empty())
            || is_silent())
}

impl Drop for Slot {
    fn drop(&mut self) {
        // What cannot be removed now is a dead run's folder to the next.
        let _ = self.clear().and_then(|()| fs::remove_file(self.folder.join(LOCK)));
        // NFS keeps a deleted file in its folder until it is closed.
        self.lock = None;
        let _ = fs::remove_dir(&self.folder);
    }
}

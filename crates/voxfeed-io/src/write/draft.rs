//! The one way in which anything is saved: whole, on the disk, and only then under its name.

use std::{
    fmt::Display,
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, chown},
    path::{self, Path, PathBuf},
};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::{replacing::check_replaceable, workspace::Workspace};
use crate::{Error, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// An output on its way. Dropping it leaves nothing behind.
pub(super) struct Draft {
    workspace: Workspace,
    /// As the user gave it.
    name: PathBuf,
    /// Where that leads.
    target: PathBuf,
}

impl Draft {
    pub fn new(name: &Path) -> Result<Self> {
        check_replaceable(name)?;
        let target = behind_links(name).map_err(|cause| Error::io(name, cause))?;
        // The kind alone, because tempfile's message names the hidden folder.
        let workspace = Workspace::new(&target).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                let shown = if name.is_symlink() { &target } else { name };
                Error::invalid(shown.parent().unwrap_or(shown).display(), "there is no such folder")
            }
            kind => Error::io(name, kind.into()),
        })?;
        Ok(Self { workspace, name: name.into(), target })
    }

    /// The file or folder that becomes the output.
    pub fn path(&self) -> PathBuf {
        self.workspace.join("draft")
    }

    /// A file for data on its way to the output.
    pub fn scratch(&self) -> PathBuf {
        self.workspace.join("scratch")
    }

    /// Errors name the output, since the user never sees the draft.
    pub fn error(&self, cause: io::Error) -> Error {
        Error::io(&self.name, cause)
    }

    pub fn refusal(&self, reason: impl Display) -> Error {
        Error::invalid(self.name.display(), reason)
    }

    pub fn publish(self) -> Result<()> {
        sync_all_under(&self.path()).map_err(|cause| self.error(cause))?;
        // Again, because writing may have taken hours.
        check_replaceable(&self.target)?;
        self.replace().map_err(|cause| self.error(cause))?;
        // A folder that may not be listed cannot be synced, and the output is in place anyway.
        let _ = self.target.parent().map(sync);
        Ok(())
    }

    fn replace(&self) -> io::Result<()> {
        let (draft, target) = (self.path(), &self.target);
        let Ok(old) = target.metadata() else { return fs::rename(draft, target) };
        if old.is_dir() == draft.is_dir() {
            inherit(&draft, &old);
        }
        if old.is_file() && draft.is_file() {
            return fs::rename(draft, target);
        }
        // A rename cannot replace a folder, so the old array steps aside until the new one is in place.
        let aside = self.workspace.aside();
        fs::rename(target, &aside)?;
        fs::rename(draft, target).or_else(|error| fs::rename(aside, target).and(Err(error)))
    }
}

/// Gives `path` the group and mode of what it replaces, as far as this user and this file system allow.
fn inherit(path: &Path, old: &fs::Metadata) {
    let _ = chown(path, None, Some(old.gid()));
    let _ = fs::set_permissions(path, old.permissions());
}

/// The absolute path that `name` leads to, also if nothing is there yet.
pub(super) fn behind_links(name: &Path) -> io::Result<PathBuf> {
    let mut path: PathBuf = path::absolute(name)?.components().collect();
    for _ in 0..MAX_LINKS {
        let Ok(next) = path.read_link() else { return Ok(path) };
        path = path.with_file_name("").join(next).components().collect();
    }
    Err(io::Error::other("its links form a loop"))
}

fn sync_all_under(root: &Path) -> io::Result<()> {
    WalkDir::new(root).into_iter().par_bridge().try_for_each(|entry| sync(entry?.path()))
}

fn sync(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        // Some file systems cannot sync a folder.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput && path.is_dir() => Ok(()),
        synced => synced,
    }
}

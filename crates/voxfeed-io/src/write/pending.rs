//! The one way in which anything is saved: whole, on the disk, and only then under its name.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, chown},
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::{
    replacing::{behind_links, check_replaceable},
    staging::StagingFolder,
};
use crate::{Error, Result};

/// An output on its way. Dropping it leaves nothing behind.
pub(super) struct PendingOutput {
    staging: StagingFolder,
    /// The output's path, as the user gave it.
    name: PathBuf,
    /// Where that path leads, behind any links.
    target: PathBuf,
}

impl PendingOutput {
    pub fn new(name: &Path) -> Result<Self> {
        check_replaceable(name)?;
        let target = behind_links(name).map_err(|cause| Error::io(name, cause))?;
        // The kind alone, because tempfile's message names the hidden folder.
        let staging = StagingFolder::new(&target).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                let shown = if name.is_symlink() { &target } else { name };
                Error::not_found("there is no such folder")
                    .at(shown.parent().unwrap_or(shown).display())
            }
            kind => Error::io(name, kind.into()),
        })?;
        Ok(Self { staging, name: name.into(), target })
    }

    /// The file or folder that becomes the output.
    pub fn path(&self) -> PathBuf {
        self.staging.join("output")
    }

    /// Where the output will be, behind any links.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// A file for data on its way to the output.
    pub fn scratch(&self) -> PathBuf {
        self.staging.join("scratch")
    }

    /// Errors name the output, since the user never sees the staging folder.
    pub fn error(&self, cause: impl Into<Error>) -> Error {
        cause.into().at(self.name.display())
    }

    pub fn publish(self) -> Result<()> {
        self.publish_from(&self.path())
    }

    /// Makes `new` the output. It lies on the same file system, and stays there on a failure.
    pub fn publish_from(&self, new: &Path) -> Result<()> {
        sync_all_under(new).map_err(|cause| self.error(cause))?;
        // Again, because writing may have taken hours.
        check_replaceable(&self.target)?;
        self.replace(new).map_err(|cause| self.error(cause))?;
        // A folder that may not be listed cannot be synced, and the output is in place anyway.
        let _ = self.target.parent().map(sync);
        Ok(())
    }

    fn replace(&self, new: &Path) -> io::Result<()> {
        let target = &self.target;
        let Ok(old) = target.metadata() else { return fs::rename(new, target) };
        if old.is_dir() == new.is_dir() {
            inherit(new, &old);
        }
        if old.is_file() && new.is_file() {
            return fs::rename(new, target);
        }
        // A rename cannot replace a folder, so the old array steps aside until the new one is in place.
        let aside = self.staging.aside();
        fs::rename(target, &aside)?;
        fs::rename(new, target).or_else(|error| fs::rename(aside, target).and(Err(error)))
    }
}

/// Gives `path` the group and mode of what it replaces, as far as this user and this file system allow.
fn inherit(path: &Path, old: &fs::Metadata) {
    let _ = chown(path, None, Some(old.gid()));
    let _ = fs::set_permissions(path, old.permissions());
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

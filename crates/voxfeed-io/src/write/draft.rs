//! Where an output grows until it is whole.

use std::{
    fmt::Display,
    fs, io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::replacing::check_replaceable;
use crate::{Error, Result};

/// A hidden folder, which is deleted on drop.
pub(super) struct Draft {
    /// Beside `target`, so that the last step is a rename within one file system.
    folder: TempDir,
    target: PathBuf,
}

impl Draft {
    pub fn new(target: &Path) -> Result<Self> {
        check_replaceable(target)?;
        let parent = target.parent().unwrap_or(Path::new("."));
        let folder = TempDir::with_prefix_in(".voxfeed-", parent);
        // The kind alone, because tempfile's message names the hidden folder.
        let folder = folder.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::invalid(parent.display(), "there is no such folder"),
            kind => Error::io(target, kind.into()),
        })?;
        Ok(Self { folder, target: target.into() })
    }

    /// The file or folder that becomes the output.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("draft")
    }

    /// A file for data on its way to the output.
    pub fn scratch(&self) -> PathBuf {
        self.folder.path().join("scratch")
    }

    /// Errors name the output, since the user never sees the draft.
    pub fn error(&self, cause: io::Error) -> Error {
        Error::io(&self.target, cause)
    }

    pub fn refusal(&self, reason: impl Display) -> Error {
        Error::invalid(self.target.display(), reason)
    }

    pub fn publish(self) -> Result<()> {
        // Again, because writing may have taken hours.
        check_replaceable(&self.target)?;
        self.replace().map_err(|cause| self.error(cause))
    }

    fn replace(&self) -> io::Result<()> {
        let (draft, target) = (self.path(), &self.target);
        if !target.exists() || (draft.is_file() && target.is_file()) {
            return fs::rename(draft, target);
        }
        // A rename cannot replace a folder, so the old array steps aside until the new one is in place.
        let old = self.folder.path().join("old");
        fs::rename(target, &old)?;
        fs::rename(draft, target).or_else(|error| fs::rename(old, target).and(Err(error)))
    }
}

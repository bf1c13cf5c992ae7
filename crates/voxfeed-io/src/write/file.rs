use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, is_separator},
};

use super::{draft::Draft, replacing::check_apart};
use crate::{Error, Result, Volume};

/// A file being written. Dropping it before [`finish`](Self::finish) leaves nothing behind.
pub struct OutputFile {
    file: BufWriter<File>,
    draft: Draft,
}

impl OutputFile {
    /// Starts the file that will replace any at `path`, and keep its mode. A link is followed.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() || path.to_string_lossy().ends_with(is_separator) {
            return Err(Error::invalid(path.display(), "it is a folder"));
        }
        let draft = Draft::new(path)?;
        let file = File::create(draft.path()).map_err(|cause| draft.error(cause))?;
        Ok(Self { file: BufWriter::with_capacity(1 << 20, file), draft })
    }

    /// As [`create`](Self::create), but refuses a `path` that is `source`'s or lies inside it.
    pub fn derived(path: impl AsRef<Path>, source: &Volume) -> Result<Self> {
        check_apart(path.as_ref(), source)?;
        Self::create(path)
    }

    /// Replaces the file at `path` by `bytes`, whole or not at all.
    pub fn save(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut file = Self::create(path)?;
        file.append(|file| file.write_all(bytes.as_ref()))?;
        file.finish()
    }

    /// Appends what `write` writes. An error names the file.
    pub fn append(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = write(&mut self.file).and_then(|()| self.file.flush());
        written.map_err(|cause| self.draft.error(cause))
    }

    /// Moves the file to its path, once the disk has it.
    pub fn finish(self) -> Result<()> {
        drop(self.file);
        self.draft.publish()
    }
}

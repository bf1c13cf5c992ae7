use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, is_separator},
};

use super::{pending::PendingOutput, replacing::check_apart};
use crate::{Error, Result, Volume};

/// A file being written. Dropping it before [`finish`](Self::finish) leaves nothing behind.
pub struct OutputFile {
    file: BufWriter<File>,
    output: PendingOutput,
}

impl OutputFile {
    /// Starts the file that will replace any at `path`, and keep its mode. A link is followed.
    ///
    /// # Errors
    ///
    /// If `path` is a folder, a device or a pipe, or its folder is absent or not writable.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() || path.to_string_lossy().ends_with(is_separator) {
            return Err(Error::invalid_input("it is a folder").at(path.display()));
        }
        let output = PendingOutput::new(path)?;
        let file = File::create(output.path()).map_err(|cause| output.error(cause))?;
        Ok(Self { file: BufWriter::with_capacity(1 << 20, file), output })
    }

    /// Starts a file that is computed from `source`, and so must not overwrite it.
    ///
    /// # Errors
    ///
    /// If `path` is the source's or lies inside it, and where [`create`](Self::create) fails.
    pub fn derived(path: impl AsRef<Path>, source: &Volume) -> Result<Self> {
        check_apart(path.as_ref(), source)?;
        Self::create(path)
    }

    /// Replaces the file at `path` by `bytes`, whole or not at all.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. What was at `path` then stays.
    pub fn save(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut file = Self::create(path)?;
        file.append(|file| file.write_all(bytes.as_ref()))?;
        file.finish()
    }

    /// Appends what `write` writes.
    ///
    /// # Errors
    ///
    /// If `write` fails, or the disk refuses the bytes.
    pub fn append(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = write(&mut self.file).and_then(|()| self.file.flush());
        written.map_err(|cause| self.output.error(cause))
    }

    /// Moves the file to its path, once the disk has it.
    ///
    /// # Errors
    ///
    /// If the file cannot be synced or moved. What was at the path then stays.
    pub fn finish(self) -> Result<()> {
        drop(self.file);
        self.output.publish()
    }
}

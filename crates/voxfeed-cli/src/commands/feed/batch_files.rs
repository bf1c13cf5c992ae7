//! `feed -o`: a `.npy` file for each array of each batch.

use std::{
    fs,
    path::{Path, PathBuf, is_separator},
};

use anyhow::{Context, Result, ensure};
use voxfeed_io::{OutputFile, npy_header};

use super::host_array::HostArray;

pub struct BatchFiles {
    folder: PathBuf,
    /// The arrays that another run may have written. Files of other names may be the user's own.
    optional: &'static [&'static str],
    /// Whether the files that are there already belong to this run.
    is_resumed: bool,
}

impl BatchFiles {
    pub fn create(
        folder: &Path,
        optional: &'static [&'static str],
        is_resumed: bool,
    ) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        Ok(Self { folder: folder.into(), optional, is_resumed })
    }

    /// Writes one batch. `number` counts the batches of all ranks from the run's start, so that
    /// ranks can share the folder.
    pub fn write(&self, number: u64, arrays: &[HostArray]) -> Result<()> {
        let path_of = |name: &str| self.folder.join(format!("{number:06}.{name}.npy"));
        let mut files = Vec::new();
        for HostArray { name, shape, data_type, bytes } in arrays {
            ensure!(
                !name.contains(is_separator),
                "the array `{name}` cannot give its name to a file"
            );
            let path = path_of(name);
            let header = npy_header(shape, *data_type);
            let is_equal = |earlier: Vec<u8>| earlier.strip_prefix(&header[..]) == Some(&bytes[..]);
            ensure!(
                !self.is_resumed || fs::read(&path).ok().is_none_or(is_equal),
                "{}: it holds other samples; resume with the same --batch, or into another folder",
                path.display()
            );
            let mut file = OutputFile::create(path)?;
            file.append(|file| file.write_all(&header).and_then(|()| file.write_all(bytes)))?;
            files.push(file);
        }
        files.into_iter().try_for_each(OutputFile::finish)?;

        // Another run's label must not pass for that of this run's image.
        for name in self.optional.iter().filter(|&&name| arrays.iter().all(|it| it.name != name)) {
            let path = path_of(name);
            if !self.is_resumed && path.exists() {
                fs::remove_file(&path).with_context(|| path.display().to_string())?;
            }
        }
        Ok(())
    }
}

//! `feed -o`: a `.npy` file for each array of each batch.

use std::{
    fs,
    path::{Path, PathBuf, is_separator},
};

use anyhow::{Context, Result, ensure};
use voxfeed_io::{OutputFile, npy_header};
use voxfeed_ops::Arrays;

use crate::feed::LABEL;

/// The arrays that flags add to a batch. Files of other names may be the user's own.
const OPTIONAL: [&str; 2] = [LABEL, "image.valid"];

pub struct BatchFiles {
    folder: PathBuf,
    /// Whether the files that are there already belong to this run.
    is_resumed: bool,
}

impl BatchFiles {
    pub fn create(folder: &Path, is_resumed: bool) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        Ok(Self { folder: folder.into(), is_resumed })
    }

    /// `number` counts the batches of all ranks from the run's start, so that ranks can share the folder.
    pub fn write(&self, number: u64, arrays: &Arrays) -> Result<()> {
        let path_of = |name: &str| self.folder.join(format!("{number:06}.{name}.npy"));
        let mut files = Vec::new();
        for (name, _, image) in arrays.iter() {
            ensure!(
                !name.contains(is_separator),
                "the array `{name}` cannot give its name to a file"
            );
            let path = path_of(name);
            let bytes =
                [&npy_header(&image.shape(), image.data_type()), &image.download()?[..]].concat();
            ensure!(
                !self.is_resumed || fs::read(&path).ok().is_none_or(|earlier| earlier == bytes),
                "{}: it holds other samples; resume with the same --batch, or into another folder",
                path.display()
            );
            let mut file = OutputFile::create(path)?;
            file.append(|file| file.write_all(&bytes))?;
            files.push(file);
        }
        files.into_iter().try_for_each(OutputFile::finish)?;

        // Another run's label must not pass for that of this run's image.
        for name in OPTIONAL.into_iter().filter(|name| arrays.get(name).is_none()) {
            let path = path_of(name);
            if !self.is_resumed && path.exists() {
                fs::remove_file(&path).with_context(|| path.display().to_string())?;
            }
        }
        Ok(())
    }
}

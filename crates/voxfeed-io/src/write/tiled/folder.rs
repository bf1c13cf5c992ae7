//! A draft in a hidden folder beside its output.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::Bytes;
use itertools::Itertools;
use walkdir::WalkDir;

use super::store::{DraftStore, OUTPUT, prefix_of_drafts};
use crate::{Result, write::PendingOutput};

pub(super) struct FolderStore {
    /// The output's path, as the user gave it.
    name: PathBuf,
    prefix: String,
    /// Where the draft lies while it grows, and where once it is claimed.
    folders: [PathBuf; 2],
    is_claimed: AtomicBool,
}

impl FolderStore {
    pub fn open(name: &Path, job: u128) -> Result<Self> {
        let target = PendingOutput::new(name)?.target().to_owned();
        let prefix = prefix_of_drafts(target.file_name().unwrap_or_default().as_encoded_bytes());
        let folders =
            ["", "-whole"].map(|end| target.with_file_name(format!("{prefix}{job:032x}{end}")));
        Ok(Self { name: name.into(), prefix, folders, is_claimed: false.into() })
    }

    fn root(&self) -> &Path {
        &self.folders[usize::from(self.is_claimed.load(Relaxed))]
    }

    /// Renaming comes first, so that no process takes up a draft that is half removed.
    fn remove_drafts(&self) -> io::Result<()> {
        for entry in self.root().with_file_name("").read_dir()? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(self.prefix.as_bytes()) {
                let removed =
                    self.root().with_file_name(format!("{}{}", self.prefix, random_name()));
                // What cannot be removed now is tried again with the next output.
                let _ =
                    fs::rename(entry.path(), &removed).and_then(|()| fs::remove_dir_all(removed));
            }
        }
        Ok(())
    }
}

impl DraftStore for FolderStore {
    fn start(&self) -> Result<()> {
        let [growing, claimed] = &self.folders;
        self.is_claimed.store(false, Relaxed);
        // This fails if nothing was claimed, or another rank has just taken it back.
        if fs::rename(claimed, growing).is_err() {
            unless_it_exists(DirBuilder::new().mode(0o700).create(growing))?;
        }
        match growing.symlink_metadata()?.is_dir() {
            true => Ok(()),
            false => Err(io::Error::other(format!("{} is no folder", growing.display())).into()),
        }
    }

    fn list(&self) -> Result<Vec<String>> {
        let key = |entry: walkdir::DirEntry| {
            let key = entry.path().strip_prefix(self.root()).ok()?.to_str()?;
            entry.file_type().is_file().then(|| key.to_owned())
        };
        // Other ranks rename their files, and at last the whole draft.
        let has_gone = |error: &walkdir::Error| {
            error.io_error().is_some_and(|it| it.kind() == io::ErrorKind::NotFound)
        };
        let entries =
            WalkDir::new(self.root()).into_iter().filter(|it| !it.as_ref().is_err_and(has_gone));
        Ok(entries.filter_map_ok(key).try_collect().map_err(io::Error::from)?)
    }

    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match fs::read(self.root().join(key)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(bytes?.into())),
        }
    }

    fn put(&self, key: &str, parts: Vec<Vec<u8>>) -> Result<()> {
        // One by one, so that a draft which has been published or removed is not made again.
        for (end, _) in key.match_indices('/') {
            unless_it_exists(fs::create_dir(self.root().join(&key[..end])))?;
        }
        let partial = self.root().join(random_name());
        let write = || {
            let mut file = File::create_new(&partial)?;
            parts.iter().try_for_each(|part| file.write_all(part))?;
            if !parts.is_empty() {
                file.sync_data()?;
            }
            fs::rename(&partial, self.root().join(key))
        };
        Ok(write().inspect_err(|_| drop(fs::remove_file(&partial)))?)
    }

    fn claim(&self) -> Result<bool> {
        let [growing, claimed] = &self.folders;
        match fs::rename(growing, claimed) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            renamed => Ok(renamed.map(|()| !self.is_claimed.swap(true, Relaxed))?),
        }
    }

    fn publish(&self, metadata: Vec<(String, String)>, _: &mut dyn FnMut() -> bool) -> Result<()> {
        for (key, text) in metadata {
            self.put(&format!("{OUTPUT}/{key}"), vec![text.into()])?;
        }
        PendingOutput::new(&self.name)?.publish_from(&self.root().join(OUTPUT))?;
        // A folder that may not be listed keeps its drafts, and the output is in place anyway.
        let _ = self.remove_drafts();
        Ok(())
    }
}

fn random_name() -> String {
    format!("{:016x}", rand::random::<u64>())
}

fn unless_it_exists(created: io::Result<()>) -> io::Result<()> {
    created.or_else(
        |error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) },
    )
}

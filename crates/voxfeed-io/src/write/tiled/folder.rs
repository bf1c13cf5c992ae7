//! A draft in a hidden folder beside its output.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use itertools::Itertools;
use walkdir::WalkDir;

use super::store::{CLAIM, DraftStore, OUTPUT, prefix_of_drafts};
use crate::{Result, write::PendingOutput};

pub(super) struct FolderStore {
    /// The output's path, as the user gave it.
    name: PathBuf,
    prefix: String,
    root: PathBuf,
}

impl FolderStore {
    pub fn open(name: &Path, job: u128) -> Result<Self> {
        let target = PendingOutput::new(name)?.target().to_owned();
        let prefix = prefix_of_drafts(target.file_name().unwrap_or_default().as_encoded_bytes());
        let root = target.with_file_name(format!("{prefix}{job:032x}"));
        Ok(Self { name: name.into(), prefix, root })
    }

    /// The drafts of this output. A folder that may not be listed shows none.
    fn drafts(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.root.with_file_name("").read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| {
                entry.file_name().as_encoded_bytes().starts_with(self.prefix.as_bytes())
            })
            .map(|entry| entry.path())
    }

    /// Renaming comes first, so that no process takes up what is half removed.
    fn remove(&self, folder: &Path) -> io::Result<()> {
        let removed = self.root.with_file_name(format!("{}{}", self.prefix, random_name()));
        fs::rename(folder, &removed).and_then(|()| fs::remove_dir_all(removed))
    }
}

impl DraftStore for FolderStore {
    fn start(&self) -> Result<()> {
        unless_it_exists(DirBuilder::new().mode(0o700).create(&self.root))?;
        match self.root.symlink_metadata()?.is_dir() {
            true => Ok(()),
            false => Err(io::Error::other(format!("{} is no folder", self.root.display())).into()),
        }
    }

    fn has_rival(&self) -> bool {
        self.drafts().any(|draft| draft.file_name() != self.root.file_name())
    }

    fn list(&self) -> Result<Vec<String>> {
        let key = |entry: walkdir::DirEntry| {
            let key = entry.path().strip_prefix(&self.root).ok()?.to_str()?;
            entry.file_type().is_file().then(|| key.to_owned())
        };
        // Other ranks rename their files, and at last the whole draft.
        let has_gone = |error: &walkdir::Error| {
            error.io_error().is_some_and(|it| it.kind() == io::ErrorKind::NotFound)
        };
        let entries =
            WalkDir::new(&self.root).into_iter().filter(|it| !it.as_ref().is_err_and(has_gone));
        Ok(entries.filter_map_ok(key).try_collect().map_err(io::Error::from)?)
    }

    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match fs::read(self.root.join(key)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(bytes?.into())),
        }
    }

    fn put(&self, key: &str, parts: Vec<Vec<u8>>) -> Result<()> {
        // One by one, so that a draft which has been published or removed is not made again.
        for (end, _) in key.match_indices('/') {
            unless_it_exists(fs::create_dir(self.root.join(&key[..end])))?;
        }
        let partial = self.root.join(random_name());
        let write = || {
            let mut file = File::create_new(&partial)?;
            parts.iter().try_for_each(|part| file.write_all(part))?;
            if !parts.is_empty() {
                file.sync_data()?;
            }
            fs::rename(&partial, self.root.join(key))
        };
        Ok(write().inspect_err(|_| drop(fs::remove_file(&partial)))?)
    }

    fn claim(&self, text: String) -> Result<()> {
        let (own, claim) = (random_name(), self.root.join(CLAIM));
        self.put(&format!("{own}/rank"), vec![text.into()])?;
        // No folder can replace one that holds a file.
        match fs::rename(self.root.join(own), claim.with_file_name("")) {
            Err(_) if claim.exists() => Ok(()),
            renamed => Ok(renamed?),
        }
    }

    fn drop_claim(&self) -> Result<()> {
        Ok(self.remove(&self.root.join(CLAIM).with_file_name(""))?)
    }

    fn publish(
        &self,
        _: Vec<String>,
        metadata: Vec<(String, String)>,
        _: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        for (key, text) in metadata {
            self.put(&format!("{OUTPUT}/{key}"), vec![text.into()])?;
        }
        PendingOutput::new(&self.name)?.publish_from(&self.root.join(OUTPUT))?;
        // The output is in place, and what cannot be removed now is tried again with the next.
        self.drafts().chain([self.root.clone()]).for_each(|draft| drop(self.remove(&draft)));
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

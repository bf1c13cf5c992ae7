use std::{
    ffi::OsString,
    fmt,
    path::{self, Path},
    sync::Arc,
};

use futures::{FutureExt, executor::block_on, future::BoxFuture};
use tokio::task::coop::unconstrained;

use super::{
    FilePart, FileRange, Span, Storage, StoredBytes,
    archive::Archive,
    local::{self, has_disappeared},
    remote::{Remote, RemoteOptions, Stamp},
};
use crate::{Error, Result};

/// A file or folder, on a local disk, behind a URL or in a zip archive. It holds no file open, and clones are cheap.
///
/// The `read` methods block, and serve for metadata while an array is opened. The `fetch` methods are
/// for chunks: remote ones share requests with their neighbours, and go through the disk cache.
#[derive(Clone)]
pub struct Location(Store);

#[derive(Clone)]
enum Store {
    Local(Arc<Path>),
    /// A bucket or server, and a key there.
    Remote(Arc<Remote>, Arc<str>),
    /// A zip archive, and a path in it.
    Archived(Arc<Archive>, Arc<str>),
}

/// A file or folder in a folder's listing.
pub(crate) struct Entry {
    pub name: OsString,
    pub is_folder: bool,
}

impl Location {
    /// A URL if `name` has a scheme, or else a path, which must exist.
    pub(crate) fn new(name: &Path, options: &RemoteOptions) -> Result<Self> {
        if let Some(url) = name.to_str().filter(|name| name.contains("://")) {
            let (remote, key) =
                Remote::open(url, options).map_err(|it| it.at(without_secrets(url)))?;
            return Ok(Self(Store::Remote(Arc::new(remote), key.into())));
        }
        // Absolute, so that a later change of the working directory does not lose the chunks.
        let path = name.metadata().and_then(|_| path::absolute(name));
        path.map(Self::local).map_err(|cause| Error::io(name, cause))
    }

    pub(crate) fn local(path: impl Into<Arc<Path>>) -> Self {
        Self(Store::Local(path.into()))
    }

    /// The root of this zip archive, whose directory is read.
    pub(crate) fn as_archive(&self) -> Result<Self> {
        Ok(Self(Store::Archived(Arc::new(Archive::open(self)?), "".into())))
    }

    /// The archive that holds this location, and the path in it.
    pub(crate) fn in_archive(&self) -> Option<(&Self, &str)> {
        let Store::Archived(archive, path) = &self.0 else { return None };
        Some((&archive.file, path))
    }

    /// The paths of all files in the archive that holds this location.
    pub(crate) fn archived_paths(&self) -> impl Iterator<Item = &str> {
        let archive = if let Store::Archived(archive, _) = &self.0 { Some(archive) } else { None };
        archive.into_iter().flat_map(|archive| archive.paths())
    }

    /// This location, with nothing remembered of the files on its server.
    pub(crate) fn reopened(&self) -> Self {
        match &self.0 {
            Store::Local(_) | Store::Archived(..) => self.clone(),
            Store::Remote(remote, key) => {
                Self(Store::Remote(Arc::new(remote.reopened()), Arc::clone(key)))
            }
        }
    }

    /// The absolute path of a local file or folder, or `None` for a URL or within an archive.
    pub fn as_path(&self) -> Option<&Path> {
        match &self.0 {
            Store::Local(path) => Some(path),
            Store::Remote(..) | Store::Archived(..) => None,
        }
    }

    /// Whether its bytes come from a server.
    pub fn is_remote(&self) -> bool {
        match &self.0 {
            Store::Local(_) => false,
            Store::Remote(..) => true,
            Store::Archived(archive, _) => archive.file.is_remote(),
        }
    }

    /// The file or folder `name` within this folder. The name may have several parts, with `/` between them.
    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        match &self.0 {
            Store::Local(path) => Self::local(path.join(name)),
            Store::Remote(remote, key) => {
                Self(Store::Remote(Arc::clone(remote), remote.address.join(key, name).into()))
            }
            Store::Archived(archive, path) => {
                let path = format!("{path}/{name}");
                Self(Store::Archived(Arc::clone(archive), path.trim_matches('/').into()))
            }
        }
    }

    /// The folder that holds this file or folder, or `None` for a root.
    pub fn parent(&self) -> Option<Self> {
        Some(match &self.0 {
            Store::Local(path) => Self::local(path.parent()?),
            Store::Remote(remote, key) => Self(Store::Remote(Arc::clone(remote), folder_of(key)?)),
            Store::Archived(archive, path) => {
                Self(Store::Archived(Arc::clone(archive), folder_of(path)?))
            }
        })
    }

    /// The last part of the path, with its extension.
    pub fn name(&self) -> String {
        match &self.0 {
            Store::Local(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Store::Remote(remote, key) => {
                remote.address.decoded(key).rsplit('/').next().unwrap_or_default().into()
            }
            Store::Archived(_, path) => path.rsplit('/').next().unwrap_or_default().into(),
        }
    }

    /// Reads metadata, and blocks the calling thread meanwhile. It gives `None` if there is no such file.
    ///
    /// # Errors
    ///
    /// If the file is forbidden or unreadable, or its server is unreachable.
    pub fn read(&self, span: Span) -> Result<Option<FilePart>> {
        match &self.0 {
            Store::Local(path) => local::read(path, &span),
            Store::Remote(remote, key) => block_on(unconstrained(remote.read(key, span))),
            Store::Archived(..) => block_on(unconstrained(self.fetch_index(span, Ok))),
        }
    }

    /// Reads metadata from a file that must exist, and blocks the calling thread meanwhile.
    ///
    /// # Errors
    ///
    /// If the file is absent, forbidden or unreadable, or its server is unreachable.
    pub fn read_existing(&self, span: Span) -> Result<FilePart> {
        self.read(span)?.ok_or_else(|| Error::not_found("there is no such file"))
    }

    /// Lists this folder, in no particular order, and blocks the calling thread meanwhile.
    pub(crate) fn entries(&self) -> Result<Vec<Entry>> {
        match &self.0 {
            Store::Local(path) => local::entries(path),
            Store::Remote(remote, key) => block_on(unconstrained(remote.entries(key))),
            Store::Archived(..) => Err(Error::unsupported("a zip archive cannot be listed")),
        }
    }

    /// Fetches a chunk, or gives `None` if there is no such file. A local file is only opened, so that
    /// the reader can take just the rows that it needs.
    ///
    /// # Errors
    ///
    /// If the file is forbidden or unreadable, or its server is unreachable.
    pub async fn fetch(&self, span: Span) -> Result<Option<StoredBytes>> {
        let storage = match &self.0 {
            Store::Local(path) => FileRange::open(path, &span)?.map(Storage::InFile),
            Store::Remote(remote, key) => {
                let entry = remote.cache_entry(key, &span);
                remote.fetch(key, span).await?.map(|part| Storage::Fetched(part.bytes, entry))
            }
            Store::Archived(archive, path) => {
                fetch_archived(archive, path, &span).await?.map(|(bytes, _)| bytes.0)
            }
        };
        Ok(storage.map(StoredBytes))
    }

    /// Fetches the `len` bytes at `start`, where a header or an index says that a chunk lies.
    ///
    /// # Errors
    ///
    /// If the file is absent, ends before those bytes, or cannot be reached.
    pub async fn fetch_exact(&self, start: u64, len: u64) -> Result<StoredBytes> {
        let bytes = self.fetch(Span::Range(start..start.saturating_add(len))).await?;
        match bytes.ok_or_else(has_disappeared)? {
            bytes if bytes.len() as u64 == len => Ok(bytes),
            bytes => Err(Error::corrupt(format!(
                "its file is cut short: it has {} of the {len} bytes at {start}",
                bytes.len()
            ))),
        }
    }

    /// Fetches a file that is one chunk, and had `file_len` bytes when its array was opened.
    pub(crate) async fn fetch_unchanged(&self, file_len: u64) -> Result<StoredBytes> {
        let bytes = self.fetch(Span::Whole).await?.ok_or_else(has_disappeared)?;
        if bytes.len() as u64 != file_len {
            bytes.discard();
            return Err(local::has_changed());
        }
        Ok(bytes)
    }

    /// Fetches an index of chunks and gives it to `parse`, or gives `None` if there is no such file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or `parse` fails. The disk cache then drops its copy of the index.
    pub async fn fetch_index<T>(
        &self,
        span: Span,
        parse: impl FnOnce(FilePart) -> Result<T>,
    ) -> Result<Option<T>> {
        match &self.0 {
            Store::Local(path) => local::read(path, &span)?.map(parse).transpose(),
            Store::Remote(remote, key) => {
                let index = remote.fetch(key, span.clone()).await?.map(parse).transpose();
                index.inspect_err(|_| _ = remote.cache_entry(key, &span).map(|it| it.remove()))
            }
            Store::Archived(archive, path) => {
                let parse = |(stored, file_len): (StoredBytes, u64)| {
                    let index = stored.read().and_then(|bytes| parse(FilePart { bytes, file_len }));
                    index.inspect_err(|_| stored.discard())
                };
                fetch_archived(archive, path, &span).await?.map(parse).transpose()
            }
        }
    }

    /// Whether a range of this file costs only its own bytes, as far as earlier reads have shown.
    pub(crate) fn serves_ranges(&self) -> bool {
        match &self.0 {
            Store::Local(_) | Store::Archived(..) => true,
            Store::Remote(remote, key) => remote.serves_ranges(key),
        }
    }

    /// The stamp that a remote file has now, if its server gives one.
    pub(crate) async fn stamp(&self) -> Option<Stamp> {
        let Store::Remote(remote, key) = &self.0 else { return None };
        remote.current_stamp(key).await
    }

    /// Whether a local file has gone, as it does when a disk is unmounted.
    pub(crate) fn has_vanished(&self) -> bool {
        self.as_path().is_some_and(|path| !path.exists())
    }
}

/// Boxed, because an archive's own bytes are fetched from a location in turn.
fn fetch_archived<'a>(
    archive: &'a Archive,
    path: &'a str,
    span: &'a Span,
) -> BoxFuture<'a, Result<Option<(StoredBytes, u64)>>> {
    archive.fetch(path, span).boxed()
}

/// `None` for the root, whose path is empty.
fn folder_of(path: &str) -> Option<Arc<str>> {
    (!path.is_empty()).then(|| path.rsplit_once('/').map_or("", |(folder, _)| folder).into())
}

/// `url` without its user, password and query, which do not belong in a log. It need not be valid.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let rest = rest.split('?').next().unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Store::Local(path) => path.display().fmt(f),
            Store::Remote(remote, key) => f.write_str(&remote.address.url_of(key)),
            Store::Archived(archive, path) if path.is_empty() => archive.file.fmt(f),
            Store::Archived(archive, path) => write!(f, "{}/{path}", archive.file),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Location").field(&self.to_string()).finish()
    }
}

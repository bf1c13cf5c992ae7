//! Where bytes come from: local files, and object stores.

mod address;
mod connect;
mod disk_cache;
mod encoding;
mod failure;
mod ignored_range;
mod local;
mod mapping;
mod merge;
mod network;
mod remote;
mod retry;
mod server;
mod settings;
mod stamp;
mod stored;

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
pub use disk_cache::DiskCache;
pub(crate) use failure::Failure;
use remote::Remote;
pub use settings::RemoteOptions;
pub(crate) use {
    disk_cache::Entry, local::FileRange, mapping::Mapping, stamp::Stamp, stored::Stored,
};

/// Part of a file. It comes back short if the file ends first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Span {
    Whole,
    Range(Range<u64>),
    Last(u64),
}

impl Span {
    /// Its bytes in a file of this length.
    fn within(&self, file_len: u64) -> Range<u64> {
        match self {
            Self::Whole => 0..file_len,
            Self::Range(range) => range.start.min(range.end).min(file_len)..range.end.min(file_len),
            Self::Last(len) => file_len.saturating_sub(*len)..file_len,
        }
    }
}

/// Some of a file's bytes, and the length of the whole.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub bytes: Bytes,
    pub file_len: u64,
}

/// `Ok(None)` only if the store says that the file does not exist.
type Answer = Result<Option<Part>, Failure>;

/// A file or folder, here or in an object store.
#[derive(Clone)]
pub(crate) enum Location {
    Local(PathBuf),
    Remote(Arc<Remote>, String),
}

impl Location {
    /// A URL if it has a scheme, or else a path.
    pub fn new(name: &Path, options: &RemoteOptions) -> Result<Self, String> {
        if let Some(url) = name.to_str().filter(|name| name.contains("://")) {
            let (remote, key) = Remote::open(url, options)?;
            return Ok(Self::Remote(Arc::new(remote), key));
        }
        // Absolute, so that a later change of the working directory does not lose the chunks.
        let path = name.metadata().and_then(|_| std::path::absolute(name));
        path.map(Self::Local).map_err(|error| error.to_string())
    }

    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::Remote(remote, key) => {
                Self::Remote(Arc::clone(remote), remote.address.join(key, name))
            }
        }
    }

    pub fn parent(&self) -> Option<Self> {
        Some(match self {
            Self::Local(path) => Self::Local(path.parent()?.into()),
            Self::Remote(remote, key) => {
                Self::Remote(Arc::clone(remote), key.rsplit_once('/')?.0.into())
            }
        })
    }

    /// The last part of its path.
    pub fn name(&self) -> String {
        match self {
            Self::Local(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Self::Remote(remote, key) => {
                remote.address.decoded(key).rsplit('/').next().unwrap_or_default().into()
            }
        }
    }

    /// In lower case.
    pub fn extension(&self) -> String {
        let path = match self {
            Self::Local(path) => path,
            Self::Remote(_, key) => Path::new(key),
        };
        path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// Reads metadata, which never comes from the disk cache. It blocks the calling thread.
    pub fn read(&self, span: Span) -> Result<Option<Bytes>, Failure> {
        Ok(self.read_part(span)?.map(|part| part.bytes))
    }

    /// As [`read`](Self::read), with the length of the whole file.
    pub fn read_part(&self, span: Span) -> Answer {
        match self {
            Self::Local(path) => local::read(path, span).map_err(Failure::other),
            Self::Remote(remote, key) => futures::executor::block_on(
                tokio::task::coop::unconstrained(remote.read(key, span)),
            ),
        }
    }

    /// Reads a file that must exist.
    pub fn read_existing(&self, span: Span) -> Result<Bytes, String> {
        self.read(span)?.ok_or_else(|| "there is no such file".into())
    }

    /// Gets chunk data. A local file is opened on the calling thread, and not read.
    pub async fn fetch(&self, span: Span) -> Result<Option<Stored>, String> {
        Ok(match self {
            Self::Local(path) => {
                FileRange::open(path, span).map_err(|error| error.to_string())?.map(Stored::InFile)
            }
            Self::Remote(remote, key) => {
                let entry = remote.cache_entry(key, &span);
                remote.fetch(key, span).await?.map(|part| match entry {
                    Some(entry) => Stored::Kept(Box::new((part.bytes, entry))),
                    None => Stored::InMemory(part.bytes),
                })
            }
        })
    }

    /// Fetches an index, with the length of the file that it describes.
    pub async fn fetch_index(&self, span: Span) -> Answer {
        match self {
            Self::Local(_) => self.read_part(span),
            Self::Remote(remote, key) => remote.fetch(key, span).await,
        }
    }

    /// Takes an index that is of no use out of the disk cache.
    pub fn forget(&self, span: &Span) {
        if let Self::Remote(remote, key) = self {
            remote.cache_entry(key, span).inspect(|entry| entry.forget());
        }
    }

    /// Fetches bytes that an index has promised, so that anything less is an error.
    pub async fn fetch_exact(&self, start: u64, len: u64) -> Result<Stored, String> {
        let bytes = self.fetch(Span::Range(start..start.saturating_add(len))).await?;
        match bytes.ok_or("its file has disappeared")? {
            bytes if bytes.len() as u64 == len => Ok(bytes),
            bytes => Err(format!(
                "its file is cut short: it has {} of the {len} bytes at {start}",
                bytes.len()
            )),
        }
    }

    /// Whether a local file has gone, as it does when a disk is unmounted.
    pub fn has_vanished(&self) -> bool {
        matches!(self, Self::Local(path) if !path.exists())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Remote(remote, key) => f.write_str(&remote.address.url_of(key)),
        }
    }
}

//! Buckets and web servers.
//!
//! A chunk's fetch joins an equal one that is under way. Otherwise it tries the disk cache, and asks
//! whether that copy is still current. Failing that, it waits briefly for neighbours to share a request with.

mod address;
mod bucket;
mod connect;
mod connection;
mod disk_cache;
mod encoding;
mod ignored_range;
mod merge;
mod network;
mod options;
mod pool;
mod refusal;
mod response;
mod retry;
mod server;
mod stamp;

use std::sync::Arc;

use futures::FutureExt;
use tokio::task::spawn_blocking;

use self::{
    address::{Address, RemoteFile},
    connection::Connection,
    response::Response,
};
pub(crate) use self::{bucket::Bucket, disk_cache::CacheEntry, stamp::Stamp};
pub use self::{
    disk_cache::{CacheCounts, DiskCache},
    options::RemoteOptions,
};
use super::{Entry, FilePart, Span};
use crate::Result;

/// One opening of a URL. What it learns of files is its own, so a volume that is opened again sees their changes.
#[derive(Clone)]
pub(super) struct Remote {
    pub address: Address,
    connection: Arc<Connection>,
    /// Tells this opening from all others. It is also the stamp of a file whose server gives none,
    /// so that the disk cache's copy of such a file serves this opening alone.
    nonce: u128,
    disk_cache: Option<DiskCache>,
    is_immutable: bool,
    /// False if "absent" may stand for a 403, which other credentials might not get.
    caches_absence: bool,
}

impl Remote {
    /// The store that `url` lies in, and its key there.
    pub fn open(url: &str, options: &RemoteOptions) -> Result<(Self, String)> {
        let (address, key) = Address::parse(url)?;
        let remote = Self {
            connection: pool::connection(&address, options)?,
            address,
            nonce: rand::random(),
            disk_cache: options.disk_cache.clone(),
            is_immutable: options.immutable,
            caches_absence: !options.connection.forbidden_is_absent,
        };
        Ok((remote, key))
    }

    pub fn reopened(&self) -> Self {
        Self { nonce: rand::random(), ..self.clone() }
    }

    fn file(&self, key: &str) -> Result<RemoteFile> {
        self.address.file(key, self.nonce)
    }

    /// Gets metadata, in a request of its own. It may be awaited on any executor.
    pub async fn read(self: &Arc<Self>, key: &str, span: Span) -> Result<Option<FilePart>> {
        let (remote, file) = (Arc::clone(self), self.file(key)?);
        let request = async move {
            let response = remote.connection.get(&file, &span).await?;
            remote.note_stamp(&file, &response);
            Ok(response.part)
        };
        self.connection.network.run(request).await
    }

    /// Lists a bucket's folder. It may be awaited on any executor.
    pub async fn entries(&self, key: &str) -> Result<Vec<Entry>> {
        let (connection, folder) = (Arc::clone(&self.connection), self.file(key)?);
        self.connection.network.run(async move { connection.list(&folder).await }).await
    }

    /// Gets chunk data. It may be awaited on any executor.
    pub async fn fetch(self: &Arc<Self>, key: &str, span: Span) -> Result<Option<FilePart>> {
        let (remote, file, entry) =
            (Arc::clone(self), self.file(key)?, self.cache_entry(key, &span));
        let fetch = self.connection.join_or_start(file.id, span.clone(), async move {
            match entry {
                Some(entry) => remote.fetch_through_cache(&file, &span, entry).await,
                None => Ok(remote.download(&file, &span).await?.part),
            }
        });
        fetch.await
    }

    /// The stamp that a file has now, if the server gives one. It may be awaited on any executor.
    pub async fn current_stamp(&self, key: &str) -> Option<Stamp> {
        let (connection, file) = (Arc::clone(&self.connection), self.file(key).ok()?);
        self.connection.network.run(async move { connection.head(&file).await }).await.ok()?
    }

    pub fn serves_ranges(&self, key: &str) -> bool {
        self.file(key).is_ok_and(|file| self.connection.server.serves_ranges(&file))
    }

    pub fn cache_entry(&self, key: &str, span: &Span) -> Option<CacheEntry> {
        let (cache, key) = (self.disk_cache.as_ref()?, self.address.cache_key(key));
        // The endpoint tells apart buckets of one name, and the root servers that are steered by a query.
        let (root, endpoint) = (&self.address.root, &self.connection.endpoint);
        Some(cache.entry(&format!("{root} {endpoint:?} {key:?} {span:?}")))
    }

    async fn fetch_through_cache(
        &self,
        file: &RemoteFile,
        span: &Span,
        entry: CacheEntry,
    ) -> Result<Option<FilePart>> {
        let lookup = entry.clone();
        if let Ok(Some(cached)) = spawn_blocking(move || lookup.load()).await
            && self.is_current(file, cached.stamp).await
        {
            entry.count(true);
            return Ok(cached.part);
        }
        entry.count(false);
        let Response { part, stamp } = self.download(file, span).await?;
        let is_lasting = match (&part, span) {
            (None, _) => self.caches_absence,
            // A file that is cut short may still be on its way up.
            (Some(part), Span::Range(range)) => range.end <= part.file_len,
            (Some(_), _) => true,
        };
        if is_lasting {
            let (part, stamp) = (part.clone(), stamp.unwrap_or(Stamp(self.nonce)));
            // The chunk is in hand, so a failure to keep it only costs a later miss.
            let _ = spawn_blocking(move || entry.store(part.as_ref(), stamp)).await;
        }
        Ok(part)
    }

    /// Whether `file` still has the stamp that it had when the disk cache took a part of it.
    async fn is_current(&self, file: &RemoteFile, cached: Option<Stamp>) -> bool {
        if self.is_immutable {
            return true;
        }
        let Some(cached) = cached else { return false };
        // A server may refuse HEAD, as for a signed URL. The download that follows then brings the stamp.
        let ask =
            async { self.connection.head(file).await.ok().flatten().unwrap_or(Stamp(self.nonce)) };
        self.connection.stamps.get_or_insert_async(&file.id, ask.never_error()).await == Ok(cached)
    }

    async fn download(&self, file: &RemoteFile, span: &Span) -> Result<Response> {
        let response = match span {
            Span::Range(range) => self.connection.get_merged(file, range.clone()).await,
            _ => self.connection.get(file, span).await,
        };
        response.inspect(|response| self.note_stamp(file, response))
    }

    fn note_stamp(&self, file: &RemoteFile, response: &Response) {
        if self.disk_cache.is_some() && !self.is_immutable {
            self.connection.stamps.insert(file.id, response.stamp.unwrap_or(Stamp(self.nonce)));
        }
    }
}

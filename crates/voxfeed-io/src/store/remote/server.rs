//! Single requests, and the ways around what a server cannot do.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use object_store::{GetOptions, GetRange, GetResult, ObjectStore};
use quick_cache::{Weighter, sync::Cache};

use super::{
    Stamp,
    address::{Address, FileId, RemoteFile},
    refusal::{Refusal, root_cause},
    response::Response,
    retry::{IsHeader, ResponseInfo},
};
use crate::{
    Error, ErrorKind, Result,
    store::{Entry, FilePart, Span},
};

/// The most that is kept of files with a `Content-Encoding`, whose every range needs the whole file.
const UNPACKED_BYTES: u64 = 256 << 20;
/// Enough for the files that are read at about the same time.
const RECENT_FILES: usize = 4096;

pub(super) struct Server {
    store: Box<dyn ObjectStore>,
    lacks_suffixes: AtomicBool,
    /// The files that came whole when a range was asked for.
    rangeless: Cache<FileId, ()>,
    /// The files that are stored with a `Content-Encoding`.
    encoded: Cache<FileId, ()>,
    unpacked: Cache<FileId, Response, ByFileLength>,
}

#[derive(Clone)]
struct ByFileLength;

impl Weighter<FileId, Response> for ByFileLength {
    fn weight(&self, _: &FileId, response: &Response) -> u64 {
        size_of::<(FileId, Response)>() as u64 + response.part.as_ref().map_or(0, |it| it.file_len)
    }
}

impl Server {
    pub fn new(store: Box<dyn ObjectStore>, address: &Address) -> Self {
        Self {
            store,
            lacks_suffixes: address.is_azure().into(),
            rangeless: Cache::new(RECENT_FILES),
            encoded: Cache::new(RECENT_FILES),
            // So few items make one shard, which then has the whole budget.
            unpacked: Cache::with_weighter(1, UNPACKED_BYTES, ByFileLength),
        }
    }

    pub fn serves_ranges(&self, file: &RemoteFile) -> bool {
        !self.rangeless.contains_key(&file.id) && !self.encoded.contains_key(&file.id)
    }

    /// The file's length and stamp, for which no body is sent.
    pub async fn head(&self, file: &RemoteFile) -> Result<(u64, Option<Stamp>)> {
        Ok(match self.send(file, GetOptions { head: true, ..Default::default() }).await? {
            Some((got, stamp)) => (got.meta.size, stamp),
            None => (0, Some(Stamp::ABSENT)),
        })
    }

    /// What `folder` holds, from all pages of its listing.
    pub async fn list(&self, folder: &RemoteFile) -> Result<Vec<Entry>> {
        let listing = self.store.list_with_delimiter(Some(&folder.path)).await;
        let listing =
            listing.map_err(|it| root_cause(ErrorKind::Other, &it).context("cannot list it"))?;
        let folders = listing.common_prefixes.iter().map(|path| (path, true));
        let files = listing.objects.iter().map(|file| (&file.location, false));
        // Some tools mark a folder with an empty object of the folder's own name.
        let within = folders.chain(files).filter(|(path, _)| **path != folder.path);
        Ok(within
            .filter_map(|(path, is_folder)| {
                Some(Entry { name: path.filename()?.into(), is_folder })
            })
            .collect())
    }

    pub async fn get(&self, file: &RemoteFile, span: &Span) -> Result<Response> {
        if self.encoded.contains_key(&file.id) {
            return self.get_encoded(file, span).await;
        }
        let response = match span {
            Span::Whole => self.download(file, GetOptions::default()).await,
            Span::Range(range) => self.download(file, ranged(range.clone())).await,
            Span::First(len) => {
                let mut options = ranged(0..*len);
                options.extensions.insert(IsHeader);
                self.download(file, options).await
            }
            Span::Last(len) => self.get_suffix(file, *len).await,
        };
        let is_encoded = match Refusal::of(&response) {
            Some(Refusal::Encoded) => true,
            // A range may lie past the end of the encoded bytes, and that refusal does not name the encoding.
            Some(Refusal::PastTheEnd) => {
                self.head(file).await.is_ok() && self.encoded.contains_key(&file.id)
            }
            _ => false,
        };
        if is_encoded {
            self.encoded.insert(file.id, ());
            return self.get_encoded(file, span).await;
        }
        response
    }

    async fn get_suffix(&self, file: &RemoteFile, len: u64) -> Result<Response> {
        if !self.lacks_suffixes.load(Relaxed) {
            let response = self.download(file, ranged(GetRange::Suffix(len))).await;
            if Refusal::of(&response) != Some(Refusal::NoSuffix) {
                return response;
            }
            self.lacks_suffixes.store(true, Relaxed);
        }
        match self.head(file).await? {
            (_, Some(Stamp::ABSENT)) => Ok(Response::ABSENT),
            (file_len, _) => self.download(file, ranged(file_len.saturating_sub(len)..)).await,
        }
    }

    /// Cuts `span` from a file that only comes whole.
    async fn get_encoded(&self, file: &RemoteFile, span: &Span) -> Result<Response> {
        let download = self.download(file, GetOptions::default());
        if *span == Span::Whole {
            // The file may be left from the read of its header. From now on the chunk cache has it.
            return match self.unpacked.remove(&file.id) {
                Some((_, whole)) => Ok(whole),
                None => download.await,
            };
        }
        let whole = self.unpacked.get_or_insert_async(&file.id, download).await?;
        let Some(FilePart { bytes, file_len }) = whole.part else { return Ok(whole) };
        if file_len > UNPACKED_BYTES / 2 && !matches!(span, Span::First(_)) {
            return Err(Error::over_limit(
                "it is stored with Content-Encoding: gzip, which allows reading in parts only up to 128 MiB",
            ));
        }
        let range = span.within(file_len);
        // A slice would keep the whole file alive, unseen by the caches' budgets.
        let bytes = Bytes::copy_from_slice(&bytes[range.start as usize..range.end as usize]);
        Ok(Response { part: Some(FilePart { bytes, file_len }), stamp: whole.stamp })
    }

    async fn download(&self, file: &RemoteFile, options: GetOptions) -> Result<Response> {
        let Some((got, stamp)) = self.send(file, options).await? else {
            return Ok(Response::ABSENT);
        };
        let (promised, file_len) = (got.range.end - got.range.start, got.meta.size);
        let bytes = got.bytes().await.map_err(|it| root_cause(ErrorKind::Unreachable, &it))?;
        if bytes.len() as u64 != promised {
            let message =
                format!("the server sent {} bytes for a range of {promised}", bytes.len());
            return Err(Error::new(ErrorKind::Unreachable, message));
        }
        Ok(Response { part: Some(FilePart { bytes, file_len }), stamp })
    }

    async fn send(
        &self,
        file: &RemoteFile,
        mut options: GetOptions,
    ) -> Result<Option<(GetResult, Option<Stamp>)>> {
        if let Some(url) = &file.url {
            options.extensions.insert(url.clone());
        }
        let got = match self.store.get_opts(&file.path, options).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            got => got.map_err(|error| root_cause(ErrorKind::Other, &error))?,
        };
        let ResponseInfo { stamp, is_from_azure, is_encoded, ignores_ranges } =
            got.extensions.get().copied().unwrap_or_default();
        self.lacks_suffixes.fetch_or(is_from_azure, Relaxed);
        if ignores_ranges {
            self.rangeless.insert(file.id, ());
        }
        if is_encoded {
            self.encoded.insert(file.id, ());
        }
        Ok(Some((got, stamp)))
    }
}

fn ranged(range: impl Into<GetRange>) -> GetOptions {
    GetOptions { range: Some(range.into()), ..Default::default() }
}

//! Single requests, and the ways around what a server cannot do.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use object_store::{GetOptions, GetRange, GetResult, ObjectStore};
use quick_cache::{Weighter, sync::Cache};

use super::{
    Failure, Part, Span, Stamp,
    address::Address,
    retry::{PAST_THE_END, Remarks},
};

/// The most that is kept of encoded files, whose every range needs the whole.
const UNPACKED_BYTES: u64 = 256 << 20;
/// Enough for the files that are read at about the same time.
const ENCODED_FILES: usize = 4096;

/// Some of a file or its absence, and its stamp if the server gives one.
pub(super) type Stamped = Result<(Option<Part>, Option<Stamp>), Failure>;

pub(super) struct Server {
    store: Box<dyn ObjectStore>,
    lacks_suffixes: AtomicBool,
    /// The keys of files that are stored with a `Content-Encoding`.
    encoded: Cache<String, ()>,
    unpacked: Cache<String, (Option<Part>, Option<Stamp>), ByBytes>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, (Option<Part>, Option<Stamp>)> for ByBytes {
    fn weight(&self, key: &String, (part, _): &(Option<Part>, Option<Stamp>)) -> u64 {
        key.len() as u64 + part.as_ref().map_or(0, |part| part.file_len)
    }
}

impl Server {
    pub fn new(store: Box<dyn ObjectStore>, address: &Address) -> Self {
        Self {
            store,
            lacks_suffixes: address.is_azure().into(),
            encoded: Cache::new(ENCODED_FILES),
            // So few items make one shard, which then has the whole budget.
            unpacked: Cache::with_weighter(1, UNPACKED_BYTES, ByBytes),
        }
    }

    /// The file's length and stamp, for which no body is sent.
    pub async fn head(
        &self,
        address: &Address,
        key: &str,
    ) -> Result<(u64, Option<Stamp>), Failure> {
        Ok(match self.send(address, key, None, true).await? {
            Some((got, stamp)) => (got.meta.size, stamp),
            None => (0, Some(Stamp::ABSENT)),
        })
    }

    pub async fn get(&self, address: &Address, key: &str, span: &Span) -> Stamped {
        if *span != Span::Whole && self.encoded.contains_key(key) {
            return self.cut_from_whole(address, key, span).await;
        }
        let answer = match span {
            Span::Whole => self.get_range(address, key, None).await,
            Span::Range(range) => {
                self.get_range(address, key, Some(GetRange::Bounded(range.clone()))).await
            }
            Span::Last(len) => self.get_suffix(address, key, *len).await,
        };
        // A range may lie past the end of the encoded bytes, and the refusal does not name the encoding.
        let is_hidden = matches!(&answer, Err(Failure::Other(reason)) if reason == PAST_THE_END)
            && self.head(address, key).await.is_ok()
            && self.encoded.contains_key(key);
        if is_hidden || matches!(answer, Err(Failure::Encoded)) {
            self.encoded.insert(key.into(), ());
            return self.cut_from_whole(address, key, span).await;
        }
        answer
    }

    async fn get_suffix(&self, address: &Address, key: &str, len: u64) -> Stamped {
        if !self.lacks_suffixes.load(Relaxed) {
            match self.get_range(address, key, Some(GetRange::Suffix(len))).await {
                Err(Failure::NoSuffix) => self.lacks_suffixes.store(true, Relaxed),
                answer => return answer,
            }
        }
        match self.head(address, key).await? {
            (_, stamp @ Some(Stamp::ABSENT)) => Ok((None, stamp)),
            (file_len, _) => {
                self.get_range(address, key, Some(GetRange::Offset(file_len.saturating_sub(len))))
                    .await
            }
        }
    }

    async fn cut_from_whole(&self, address: &Address, key: &str, span: &Span) -> Stamped {
        let (whole, stamp) =
            self.unpacked.get_or_insert_async(key, self.get_range(address, key, None)).await?;
        let Some(Part { bytes, file_len }) = whole else { return Ok((None, stamp)) };
        if file_len > UNPACKED_BYTES / 2 {
            return Err(Failure::other(
                "it is stored with Content-Encoding: gzip, which allows reading in parts only up to 128 MiB",
            ));
        }
        let range = span.within(file_len);
        // A slice would keep the whole file alive, unseen by the caches' budgets.
        let bytes = bytes::Bytes::copy_from_slice(&bytes[range.start as usize..range.end as usize]);
        Ok((Some(Part { bytes, file_len }), stamp))
    }

    async fn get_range(&self, address: &Address, key: &str, range: Option<GetRange>) -> Stamped {
        let Some((got, stamp)) = self.send(address, key, range, false).await? else {
            return Ok((None, Some(Stamp::ABSENT)));
        };
        let (promised, file_len) = (got.range.end - got.range.start, got.meta.size);
        let bytes = got.bytes().await.map_err(|error| Failure::at_root_of(&error))?;
        if bytes.len() as u64 != promised {
            return Err(Failure::Other(format!(
                "the server sent {} bytes for a range of {promised}",
                bytes.len()
            )));
        }
        Ok((Some(Part { bytes, file_len }), stamp))
    }

    async fn send(
        &self,
        address: &Address,
        key: &str,
        range: Option<GetRange>,
        head: bool,
    ) -> Result<Option<(GetResult, Option<Stamp>)>, Failure> {
        let (path, exact) = address.request_for(key).map_err(Failure::other)?;
        let mut options = GetOptions { range, head, ..Default::default() };
        exact.into_iter().for_each(|url| drop(options.extensions.insert(url)));
        let got = match self.store.get_opts(&path, options).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            got => got.map_err(|error| Failure::at_root_of(&error))?,
        };
        let Remarks { stamp, is_from_azure, is_encoded } =
            got.extensions.get().copied().unwrap_or_default();
        self.lacks_suffixes.fetch_or(is_from_azure, Relaxed);
        if is_encoded {
            self.encoded.insert(key.into(), ());
        }
        Ok(Some((got, stamp)))
    }
}

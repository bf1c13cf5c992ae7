//! Finds chunks within shards, so that only those that are needed are fetched and decoded.

use std::{ops::Range, sync::Arc};

use futures::FutureExt;
use quick_cache::sync::Cache;

use super::codecs::Sharding;
use crate::{
    codec,
    store::{Location, Part, Span, Stored},
};

const ENTRY_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
const MAX_CHUNKS_PER_SHARD: u64 = 1 << 24;
const INDEX_CACHE_BYTES: usize = 32 << 20;

/// Where each chunk of a shard lies, in C order. `None` for an absent one.
type Index = Arc<[Option<Range<u64>>]>;

pub(super) struct Shards {
    sharding: Sharding,
    /// A shard's chunks along each stored axis.
    counts: Vec<u64>,
    /// By the shard's key. `None` for an absent shard.
    indices: Cache<String, Result<Option<Index>, String>>,
}

impl Shards {
    pub fn new(sharding: Sharding, shard_shape: &[u64]) -> Result<Self, String> {
        let count =
            |(shard, &chunk): (&u64, &u64)| shard.is_multiple_of(chunk).then(|| shard / chunk);
        let counts: Vec<u64> =
            shard_shape.iter().zip(&sharding.chunk_shape).map_while(count).collect();
        if counts.len() != shard_shape.len() || counts.len() != sharding.chunk_shape.len() {
            return Err(format!(
                "chunks of {:?} do not divide shards of {shard_shape:?}",
                sharding.chunk_shape
            ));
        }
        let chunks = counts.iter().fold(1u64, |chunks, &count| chunks.saturating_mul(count));
        if chunks > MAX_CHUNKS_PER_SHARD {
            return Err(format!(
                "a shard has more than the limit of {MAX_CHUNKS_PER_SHARD} chunks"
            ));
        }
        let indices =
            Cache::new((INDEX_CACHE_BYTES / (chunks as usize * ENTRY_BYTES)).clamp(8, 1 << 14));
        Ok(Self { sharding, counts, indices })
    }

    pub fn chunk_shape(&self) -> &[u64] {
        &self.sharding.chunk_shape
    }

    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// The shard that holds a chunk, and the chunk's number within it.
    pub fn locate(&self, chunk: &[u64]) -> (Vec<u64>, usize) {
        let axes = || chunk.iter().zip(&self.counts);
        let number = axes().fold(0, |number, (index, count)| number * count + index % count);
        (axes().map(|(index, count)| index / count).collect(), number as usize)
    }

    pub async fn fetch(
        &self,
        root: &Location,
        key: &str,
        number: usize,
    ) -> Result<Option<Stored>, String> {
        let shard = root.join(key);
        // A failure is stored for a moment, so that those who wait share it and do not each try again.
        let fetch = self.fetch_index(&shard).never_error();
        let Ok(index) = self.indices.get_or_insert_async(key, fetch).await;
        let index = index.inspect_err(|_| _ = self.indices.remove(key))?;
        match index.and_then(|index| index[number].clone()) {
            Some(range) => shard.fetch_exact(range.start, range.end - range.start).await.map(Some),
            None => Ok(None),
        }
    }

    async fn fetch_index(&self, shard: &Location) -> Result<Option<Index>, String> {
        let Sharding { index: encoding, index_is_first, .. } = &self.sharding;
        let len = self.counts.iter().product::<u64>() as usize * ENTRY_BYTES;
        let stored_len = (len + encoding.codecs.len() * CHECKSUM_BYTES) as u64;
        let span =
            if *index_is_first { Span::Range(0..stored_len) } else { Span::Last(stored_len) };
        let Some(Part { bytes, file_len }) = shard.fetch_index(span.clone()).await? else {
            return Ok(None);
        };
        let read = || {
            let data = match file_len.checked_sub(stored_len) {
                None => {
                    return Err(format!("its shard is cut short: {file_len} bytes hold no index"));
                }
                Some(_) if *index_is_first => stored_len..file_len,
                Some(index_start) => 0..index_start,
            };
            let bytes = codec::decode(bytes, &encoding.codecs, len..=len)
                .map_err(|error| format!("its shard's index is damaged: {error}"))?;
            parse_index(&bytes, encoding.big_endian, data)
        };
        read().map(Some).inspect_err(|_| shard.forget(&span))
    }
}

/// One chunk outside `data` fails them all: where bytes have gone missing, the others may have moved.
fn parse_index(bytes: &[u8], big_endian: bool, data: Range<u64>) -> Result<Index, String> {
    let number = if big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
    let entry = |entry: &[[u8; 8]; 2]| match entry.map(number) {
        [u64::MAX, u64::MAX] => Ok(None),
        [start, len @ (1..)] if data.contains(&start) && len <= data.end - start => {
            Ok(Some(start..start + len))
        }
        [start, len] => Err(format!(
            "its shard is cut short or damaged: the index lists {len} bytes at {start}, but the data lies at {data:?}"
        )),
    };
    bytes.as_chunks().0.as_chunks().0.iter().map(entry).collect()
}

//! Finds chunks within shards, so that only those that are needed are fetched and decoded.

use std::ops::Range;

use bytes::Bytes;

use super::codecs::Sharding;
use crate::{
    Error, Result, codec,
    source::Indices,
    store::{FilePart, Location, Span, StoredBytes},
};

const ENTRY_BYTES: usize = 16;
/// Both the offset and the length of an absent chunk.
const ABSENT: u64 = u64::MAX;
const MAX_CHUNKS_PER_SHARD: u64 = 1 << 24;

pub(super) struct Shards {
    sharding: Sharding,
    /// A shard's chunks along each stored axis.
    counts: Vec<u64>,
}

impl Shards {
    pub fn new(sharding: Sharding, shard_shape: &[u64]) -> Result<Self> {
        let count =
            |(shard, &chunk): (&u64, &u64)| shard.is_multiple_of(chunk).then(|| shard / chunk);
        let counts: Vec<u64> =
            shard_shape.iter().zip(&sharding.chunk_shape).map_while(count).collect();
        if counts.len() != shard_shape.len() || counts.len() != sharding.chunk_shape.len() {
            return Err(Error::corrupt(format!(
                "chunks of {:?} do not divide shards of {shard_shape:?}",
                sharding.chunk_shape
            )));
        }
        let chunks = counts.iter().fold(1u64, |chunks, &count| chunks.saturating_mul(count));
        if chunks > MAX_CHUNKS_PER_SHARD {
            return Err(Error::over_limit(format!(
                "a shard has more than the limit of {MAX_CHUNKS_PER_SHARD} chunks"
            )));
        }
        Ok(Self { sharding, counts })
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

    /// Chunk `number` of the shard `key`, unless the chunk or the whole shard is absent.
    pub async fn fetch(
        &self,
        root: &Location,
        key: &str,
        number: usize,
        indices: Indices<'_>,
    ) -> Result<Option<StoredBytes>> {
        let (shard, len) = (root.join(key), self.stored_index_len());
        let span = if self.sharding.index_is_first { Span::Range(0..len) } else { Span::Last(len) };
        let fetch_index = shard.fetch_index(span, |part| self.decode_index(part));
        let index = indices.get_or_fetch(key, fetch_index).await?;
        match index.map(|index| self.entry(&index, number)) {
            None | Some([ABSENT, ABSENT]) => Ok(None),
            Some([start, len]) => shard.fetch_exact(start, len).await.map(Some),
        }
    }

    fn index_len(&self) -> usize {
        self.counts.iter().product::<u64>() as usize * ENTRY_BYTES
    }

    /// An index has no codecs but checksums, so its greatest length is its only one.
    fn stored_index_len(&self) -> u64 {
        codec::max_encoded_len(&self.sharding.index_codecs, self.index_len()) as u64
    }

    /// The offset and the length of chunk `number`, counted in C order.
    fn entry(&self, index: &[u8], number: usize) -> [u64; 2] {
        let entries: &[[[u8; 8]; 2]] = index.as_chunks().0.as_chunks().0;
        let is_big_endian = self.sharding.index_is_big_endian;
        entries[number].map(if is_big_endian { u64::from_be_bytes } else { u64::from_le_bytes })
    }

    /// One chunk outside the shard's data fails them all: where bytes have gone missing, the others may have moved.
    fn decode_index(&self, FilePart { bytes, file_len }: FilePart) -> Result<Bytes> {
        let (len, stored_len) = (self.index_len(), self.stored_index_len());
        let data: Range<u64> = match file_len.checked_sub(stored_len) {
            None => {
                let message = format!("its shard is cut short: {file_len} bytes hold no index");
                return Err(Error::corrupt(message));
            }
            Some(_) if self.sharding.index_is_first => stored_len..file_len,
            Some(index_start) => 0..index_start,
        };
        let index = codec::decode(bytes, &self.sharding.index_codecs, &(len..=len))
            .map_err(|error| error.context("its shard's index is damaged"))?;
        let is_sound = |&[start, len]: &[u64; 2]| {
            [start, len] == [ABSENT; 2]
                || data.contains(&start) && (1..=data.end - start).contains(&len)
        };
        let mut entries = (0..len / ENTRY_BYTES).map(|number| self.entry(&index, number));
        if let Some([start, len]) = entries.find(|entry| !is_sound(entry)) {
            return Err(Error::corrupt(format!(
                "its shard is cut short or damaged: the index lists {len} bytes at {start}, but the data lies at {data:?}"
            )));
        }
        Ok(index)
    }
}

//! Reading chunks that stay compressed, for a device to decode.
//!
//! A [`ChunkGroup`] names as many chunks as one launch takes. [`Reader::start_compressed`](crate::Reader::start_compressed)
//! reads them into one buffer, and delivers that as a [`FetchedGroup`].

mod fetch;

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
pub(super) use fetch::start;
use itertools::Itertools;

use super::request::{ChunkTask, Request};
pub use crate::codec::device::{DeviceCodecs, DeviceCompression};
use crate::{
    Block, Error, ErrorKind, Result, Volume, codec, source::ChunkLayout, store::remote::CacheEntry,
};

/// The most bytes that a [`ChunkGroup`] decodes to, unless it is a single chunk.
pub const GROUP_BYTES: usize = 64 << 20;
const GROUP_CHUNKS: usize = 1024;

/// Chunks of one volume that are read, uploaded and decoded together.
pub struct ChunkGroup(Vec<ChunkTask>);

impl ChunkGroup {
    /// Groups all the chunks of `volume` that `blocks` touch, with each chunk once.
    pub fn for_blocks(volume: &Volume, blocks: impl Iterator<Item = Block>) -> Vec<Self> {
        let request = Request::new(blocks.map(|block| (volume.clone(), block)).collect(), false);
        let chunk_bytes = volume.source().encoding().map_or(1, |(_, bytes)| bytes.max(1));
        let chunks = (GROUP_BYTES / chunk_bytes).clamp(1, GROUP_CHUNKS);
        let groups = request.tasks(volume.is_remote()).into_iter().chunks(chunks);
        groups.into_iter().map(|tasks| Self(tasks.collect())).collect()
    }
}

/// The stored bytes of the chunks of a [`ChunkGroup`].
pub struct FetchedGroup<B> {
    /// The caller's buffer, which holds the chunks' bytes as far as they fit.
    pub buffer: B,
    /// How many bytes of the buffer are in use.
    pub len: usize,
    /// Each chunk of the group, with `None` if it is absent.
    pub chunks: Vec<(RequestedChunk, Result<Option<CompressedChunk>>)>,
}

/// Which chunk of its volume one of a [`FetchedGroup`] is, and which blocks need it.
pub struct RequestedChunk {
    task: ChunkTask,
    cache_entry: Option<CacheEntry>,
}

impl RequestedChunk {
    /// Where the chunk lies in its array. It may reach past the array's end.
    pub fn cell(&self) -> Block {
        self.task.cell()
    }

    /// The numbers of the blocks that touch the chunk, as they were given to [`ChunkGroup::for_blocks`].
    pub fn blocks(&self) -> &[usize] {
        &self.task.blocks
    }

    /// Gives `error` the chunk's path and name. If the chunk is corrupt, the disk cache drops its copy.
    pub fn fail(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Corrupt {
            self.cache_entry.iter().for_each(CacheEntry::remove);
        }
        self.task.error(error)
    }
}

/// A chunk's stored bytes, with their checksums verified and taken off.
pub struct CompressedChunk {
    /// Where the bytes are.
    pub bytes: CompressedBytes,
    /// The codecs that are left to undo.
    pub codecs: DeviceCodecs,
    /// The lengths that the bytes may decode to.
    pub decoded_len: DecodedLen,
    /// Where the voxels lie among the decoded bytes.
    pub layout: ChunkLayout,
}

/// Where the bytes of a [`CompressedChunk`] are.
pub enum CompressedBytes {
    /// At these offsets in the buffer of the [`FetchedGroup`].
    InBuffer(Range<usize>),
    /// In an allocation of their own, since that buffer had no room.
    Spilled(Bytes),
}

/// The lengths that a sound chunk may decode to.
pub struct DecodedLen(RangeInclusive<usize>);

impl DecodedLen {
    /// The room that the decoded chunk needs.
    pub fn max(&self) -> usize {
        *self.0.end()
    }

    /// Checks the length that the chunk has really decoded to.
    ///
    /// # Errors
    ///
    /// If `len` is too short or too long, so that the chunk is corrupt.
    pub fn check(&self, len: usize) -> Result<()> {
        codec::check_decoded_len(len, &self.0)
    }
}

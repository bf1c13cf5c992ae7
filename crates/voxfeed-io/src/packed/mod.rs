//! Chunks that stay compressed, for a device to decode.
//!
//! An [`Order`] names as many chunks as one launch takes. Workers read them into one buffer, and
//! deliver that as a [`Parcel`].

mod fetch;
mod packing;

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
pub(crate) use fetch::start;
use itertools::Itertools;
pub use packing::{Frame, Packing};

use crate::{
    Block, Error, Volume,
    request::{Job, Request},
    store::Entry,
};
pub use crate::{
    chunk::Layout,
    codec::{Predictor, check_decoded_len},
};

/// A parcel decodes to at most this, unless it is one chunk.
pub const PARCEL_BYTES: usize = 64 << 20;
const PARCEL_CHUNKS: usize = 1024;

/// Some chunks of one volume.
pub struct Order(Vec<Job>);

impl Order {
    /// The orders for all chunks that `blocks` touch, with each chunk once.
    pub fn for_blocks(volume: &Volume, blocks: impl Iterator<Item = Block>) -> Vec<Self> {
        let request = Request::new(blocks.map(|block| (volume.clone(), block)).collect());
        let chunk_bytes = volume.source.encoding().map_or(1, |(_, bytes)| bytes);
        let chunks = (PARCEL_BYTES / chunk_bytes).clamp(1, PARCEL_CHUNKS);
        let jobs = request.jobs(volume.is_remote()).into_iter().chunks(chunks);
        jobs.into_iter().map(|jobs| Self(jobs.collect())).collect()
    }
}

/// What came of an order.
pub struct Parcel<B> {
    /// Holds the chunks' bytes, as far as they fit.
    pub buffer: B,
    /// How much of it is in use.
    pub len: usize,
    /// Each chunk, with `None` if it is absent.
    pub chunks: Vec<(Label, Result<Option<Packed>, Error>)>,
}

/// Which chunk it is, and who wants it.
pub struct Label {
    job: Job,
    /// A disk cache must forget bytes that do not decode.
    kept: Option<Entry>,
}

impl Label {
    /// Where the chunk lies. It may reach past the array's end.
    pub fn cell(&self) -> Block {
        self.job.cell()
    }

    /// The numbers of the blocks that touch it.
    pub fn blocks(&self) -> &[usize] {
        &self.job.blocks
    }

    /// An error that names the chunk.
    pub fn error(&self, reason: String) -> Error {
        self.job.error(reason)
    }

    /// The same, for a chunk that is of no use.
    pub fn reject(&self, reason: String) -> Error {
        self.kept.iter().for_each(Entry::forget);
        self.error(reason)
    }
}

/// A chunk's stored bytes, with their checksums verified and taken off.
pub struct Packed {
    /// Where they are.
    pub bytes: Whereabouts,
    /// How they were made.
    pub packing: Packing,
    /// The least and the most bytes that they may decode to.
    pub decoded_len: RangeInclusive<usize>,
    /// Where the voxels lie among those.
    pub layout: Layout,
}

/// Where a chunk's stored bytes are.
pub enum Whereabouts {
    /// In the parcel's buffer.
    Inside(Range<usize>),
    /// By themselves, since the buffer had no room.
    Beside(Bytes),
}

//! The interface between a format and everything else.
//!
//! A format only describes an array and finds its chunks' bytes. Decoding, caching, remote stores,
//! the choice of channels, and loading into batches are then the same for every format.
//! `examples/custom_format.rs` is a whole format.

mod chunk;
pub(crate) mod ids;
mod indices;
pub(crate) mod masked;
pub(crate) mod options;
pub(crate) mod output;
pub(crate) mod view;

use std::sync::Arc;

pub use async_trait::async_trait;
use itertools::Itertools;

pub(crate) use self::{
    chunk::Chunk,
    indices::{IndexCache, weighted_cache},
};
pub use self::{
    chunk::{ChunkLayout, EncodedChunk},
    indices::Indices,
};
use crate::{ArrayInfo, Block, Result, codec::Codecs, store::Location};

/// A chunk's position in the grid of chunks, in CZYX order.
pub type ChunkIndex = [u64; 4];

/// One opened array of some format. Only [`info`](Self::info) and [`fetch`](Self::fetch) are required.
///
/// A program may open a hundred thousand arrays, so a source keeps no file open and holds no voxels.
/// Put [`#[async_trait]`](macro@async_trait) on the `impl`.
#[async_trait]
pub trait Source: Send + Sync + 'static {
    /// The array's shape, type, chunks and meaning. They must never change.
    fn info(&self) -> &ArrayInfo;

    /// Finds the stored bytes of the chunk at `index`, which lies in the array, and says how they decode.
    ///
    /// `None` means that the chunk was never written, and reads as the fill value. A format whose
    /// tables of chunks are large keeps them in `indices`. This may run on any thread or executor, so it
    /// should wait only for the `fetch` methods of [`Location`], and never call its blocking `read` methods.
    ///
    /// # Errors
    ///
    /// If the chunk should exist and cannot be had. voxfeed adds the path and the chunk's name.
    async fn fetch(&self, index: ChunkIndex, indices: Indices<'_>) -> Result<Option<EncodedChunk>>;

    /// The name by which an error calls the chunk at `index`, so that a user can find it in the files.
    fn chunk_name(&self, index: ChunkIndex) -> String {
        index.iter().join(".")
    }

    /// The codecs of all chunks, and the most bytes that one chunk decodes to. Without them, chunks are
    /// always decoded on the host.
    fn encoding(&self) -> Option<(&Codecs, usize)> {
        None
    }

    /// Every file that may hold chunks, unless all lie in the file that was opened. A saved class index
    /// watches these files for changes.
    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        None
    }

    /// Blocks that together hold every chunk that exists, if those can be listed. A pass over a sparse
    /// array then skips the rest.
    fn stored_blocks(&self) -> Option<Box<dyn Iterator<Item = Result<Block>> + '_>> {
        None
    }

    /// The file's mask: one channel of integers with this array's ZYX shape, which is 0 where voxels
    /// are missing. [`ArrayInfo::has_mask`] must then be true.
    fn mask(&self) -> Option<Arc<dyn Source>> {
        None
    }

    /// Another time point of this array, if that costs less than opening the file again.
    fn at_time(&self, _time: usize) -> Option<Result<Arc<dyn Source>>> {
        None
    }
}

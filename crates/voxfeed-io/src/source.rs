use bytes::Bytes;
use futures::future::BoxFuture;

use crate::{ArrayInfo, Error, Result, chunk::Chunk};

/// A chunk's position in the chunk grid, in CZYX order.
pub(crate) type ChunkIndex = [u64; 4];

/// A format. Fetching waits and decoding computes, so they are separate stages.
pub(crate) trait Source: Send + Sync {
    fn info(&self) -> &ArrayInfo;

    /// The chunk's stored bytes. `None` only if the store says that it does not exist.
    fn fetch(&self, index: ChunkIndex) -> BoxFuture<'_, Result<Option<Bytes>>>;

    /// Turns stored bytes into a chunk of the full chunk shape, or says what is wrong with them.
    fn decode(&self, stored: Bytes) -> Result<Chunk, String>;

    /// The name that a user would find the chunk under.
    fn chunk_name(&self, index: ChunkIndex) -> String;

    fn chunk_error(&self, index: ChunkIndex, reason: String) -> Error {
        Error::Chunk {
            location: self.info().location.clone(),
            chunk: self.chunk_name(index),
            reason,
        }
    }
}

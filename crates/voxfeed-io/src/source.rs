use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{
    ArrayInfo, Block,
    chunk::Chunk,
    codec::{Codec, Encoded},
    formats::{Opened, zarr::OmeImage},
    store::{Location, Mapping},
};

/// A chunk's position in the chunk grid, in CZYX order.
pub(crate) type ChunkIndex = [u64; 4];

/// The largest decoded chunk. A chunk is decoded whole, so this bounds one allocation.
pub(crate) const MAX_CHUNK_BYTES: usize = 2 << 30;

/// The blocks that an array's files hold.
pub(crate) type Listing<'a> = Box<dyn Iterator<Item = crate::Result<Block>> + 'a>;

/// A format. It only finds a chunk's bytes and describes them; decoding is a stage of its own.
pub(crate) trait Source: Send + Sync {
    fn info(&self) -> &ArrayInfo;

    /// `None` only if the store or an index says that the chunk does not exist.
    fn fetch(&self, index: ChunkIndex) -> BoxFuture<'_, Result<Option<Encoded>, String>>;

    /// The codecs of its chunks, and the most bytes that one decodes to.
    fn encoding(&self) -> Option<(&[Codec], usize)> {
        None
    }

    /// The name that a user would find the chunk under.
    fn chunk_name(&self, index: ChunkIndex) -> String;

    /// Where a store can be listed, every chunk that exists lies in one of these blocks.
    fn listing(&self) -> Option<Listing<'_>> {
        None
    }

    /// One channel of integers with this array's ZYX shape, which is 0 where voxels are missing.
    fn mask(&self) -> Option<Arc<dyn Source>> {
        None
    }

    /// The OME-Zarr image that it is a level of.
    fn ome(&self) -> Option<&OmeImage> {
        None
    }

    /// Another time point, if that costs less than opening the file again.
    fn at_time(&self, _time: usize) -> Option<Opened> {
        None
    }

    /// Every file that may hold its chunks, unless they all lie in the one that it was opened from.
    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        None
    }

    /// The mapped file that its chunks' bytes lie in, and whose guard they must be read under.
    fn mapping(&self) -> Option<&Mapping> {
        None
    }

    /// The one chunk of an array that is in memory already, and so needs no cache.
    fn resident(&self) -> Option<Chunk> {
        None
    }
}

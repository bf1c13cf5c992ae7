//! Codecs: the steps between a chunk's voxels and its stored bytes, such as a compression.
//!
//! A format lists each chunk's codecs, and the reader's workers undo them. To let Zarr or TIFF
//! files use a compression that voxfeed lacks, implement [`Codec`] and [`register`] it.

mod bits;
mod checksum;
mod compression;
mod deflate;
pub(crate) mod device;
mod jpeg;
mod jpeg_file;
mod lzw;
mod png;
mod predictor;
mod registry;
mod shuffle;
mod stream;

use std::{any::Any, fmt::Debug, ops::RangeInclusive, sync::Arc};

pub use bytes::Bytes;

pub(crate) use self::{
    bits::Bits,
    bits::ReversedBits,
    checksum::{Crc32c, Fletcher32, without_checksum},
    jpeg::Jpeg,
    jpeg_file::JpegFile,
    png::Png,
    registry::registered,
    shuffle::Shuffle,
    stream::StreamCodec,
};
pub use self::{
    compression::Compression,
    predictor::Predictor,
    registry::{CodecId, register},
};
use crate::{Error, ErrorKind, Result, limits::MAX_CHUNK_BYTES};

/// A smaller allocation fails only when the process is lost anyway.
const PROBED_BYTES: usize = 16 << 20;

/// One step from a chunk's voxels to its stored bytes, which the host can undo.
pub trait Codec: Any + Debug + Send + Sync {
    /// The name by which messages and `voxfeed info` call this codec.
    fn name(&self) -> &str;

    /// Undoes this step. `max_len` is the longest result that the chunk's shape allows.
    ///
    /// # Errors
    ///
    /// If `encoded` is damaged. A decoder must fail or stop at `max_len`, so that no file can exhaust the memory.
    fn decode(&self, encoded: Bytes, max_len: usize) -> Result<Bytes>;

    /// The most bytes that `len` bytes can encode to. It becomes the `max_len` of the codec around this one.
    fn max_encoded_len(&self, len: usize) -> usize {
        len.saturating_add(len / 8 + 1024)
    }
}

/// The codecs of a chunk, in the order of encoding. Clones are cheap.
pub type Codecs = Arc<[Arc<dyn Codec>]>;

impl dyn Codec {
    pub(crate) fn downcast<T: Codec>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// The most bytes that `codecs` can make of `len`.
pub(crate) fn max_encoded_len(codecs: &[Arc<dyn Codec>], len: usize) -> usize {
    codecs.iter().fold(len, |len, codec| codec.max_encoded_len(len))
}

/// Undoes `codecs`, whose result must have a length in `len`.
pub(crate) fn decode(
    mut bytes: Bytes,
    codecs: &[Arc<dyn Codec>],
    len: &RangeInclusive<usize>,
) -> Result<Bytes> {
    if !codecs.is_empty() {
        check_room(*len.end())?;
    }
    for (number, codec) in codecs.iter().enumerate().rev() {
        bytes = codec.decode(bytes, max_encoded_len(&codecs[..number], *len.end()))?;
    }
    check_decoded_len(bytes.len(), len)?;
    Ok(bytes)
}

/// Decoders of other crates end the process if an allocation fails, so a large one is tried first.
fn check_room(len: usize) -> Result<()> {
    if len > MAX_CHUNK_BYTES {
        return Err(Error::over_limit(format!("its {len} bytes are past the limit of 2 GiB")));
    }
    if len >= PROBED_BYTES
        && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(len).is_err()
    {
        let message = format!("out of memory: there is no room for its {len} bytes");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(())
}

pub(crate) fn check_decoded_len(len: usize, expected: &RangeInclusive<usize>) -> Result<()> {
    if !expected.contains(&len) {
        let message = format!("it holds {len} bytes of voxels, not {}", expected.start());
        return Err(Error::corrupt(message));
    }
    Ok(())
}

/// What a decoder of another crate reports.
type DecoderError = Box<dyn std::error::Error + Send + Sync>;

fn undecodable(codec: &str, cause: impl Into<DecoderError>) -> Error {
    Error::caused_by(ErrorKind::Corrupt, cause)
        .context(format!("its {codec} data is corrupt or cut short"))
}

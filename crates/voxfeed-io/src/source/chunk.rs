//! A chunk before and after it is decoded.

use std::{ops::RangeInclusive, sync::Arc};

use bytes::Bytes;

use crate::{
    ArrayInfo, Block, Error, Result,
    codec::{self, Codecs},
    store::{StoredBytes, Stream},
};

/// Where a chunk's voxels lie among its decoded bytes.
///
/// Strides and byte order are resolved while voxels are copied out, so a chunk is never rearranged.
#[derive(Clone, Copy, Debug)]
pub struct ChunkLayout {
    /// The bytes before the first voxel.
    pub skip: usize,
    /// The step along C, Z, Y and X, in voxels.
    pub strides: [usize; 4],
    /// Whether a voxel's most significant byte comes first.
    pub big_endian: bool,
}

impl ChunkLayout {
    /// One voxel, repeated everywhere.
    pub(crate) const CONSTANT: Self = Self { skip: 0, strides: [0; 4], big_endian: false };

    /// Little-endian voxels that fill a CZYX `shape`, with X the fastest axis.
    pub fn c_order(shape: [usize; 4]) -> Self {
        Self { skip: 0, strides: Block::new([0; 4], shape).strides(), big_endian: false }
    }

    /// The length of decoded bytes that holds all voxels of a non-empty `shape`.
    pub(crate) fn len_for(&self, shape: [usize; 4], voxel_size: usize) -> usize {
        let reach = |axis: usize| (shape[axis] - 1).saturating_mul(self.strides[axis]);
        let voxels = (0..4).map(reach).fold(1, usize::saturating_add);
        voxels.saturating_mul(voxel_size).saturating_add(self.skip)
    }
}

/// A chunk's stored bytes, and all that is needed to decode them.
#[must_use]
pub struct EncodedChunk {
    pub(crate) bytes: StoredBytes,
    pub(crate) codecs: Codecs,
    pub(crate) decoded_len: RangeInclusive<usize>,
    pub(crate) layout: ChunkLayout,
    /// What a worker does to the chunk once it is decoded.
    pub(crate) after_decoding: Option<Box<dyn FnOnce(Chunk) -> Result<Chunk> + Send>>,
    /// For a file that is compressed as a whole, this takes the place of the codecs.
    pub(crate) stream: Option<Arc<Stream>>,
    /// The most that the reader can keep of a stream in memory.
    pub(crate) room: usize,
}

impl EncodedChunk {
    /// A chunk of the array `info`. Unless other methods say otherwise, `bytes` are uncompressed and
    /// little-endian, and fill the whole chunk shape in C order, also on the array's edge.
    pub fn new(bytes: impl Into<StoredBytes>, info: &ArrayInfo) -> Self {
        Self {
            bytes: bytes.into(),
            codecs: Codecs::default(),
            decoded_len: info.chunk_bytes()..=info.chunk_bytes(),
            layout: ChunkLayout::c_order(info.chunk_shape),
            after_decoding: None,
            stream: None,
            room: usize::MAX,
        }
    }

    /// Sets the codecs that made the stored bytes, in the order of encoding.
    pub fn codecs(self, codecs: Codecs) -> Self {
        Self { codecs, ..self }
    }

    /// Sets the least and the most bytes that the chunk may decode to. They differ where a writer may
    /// or may not pad the last chunk, as in a TIFF's last strip.
    pub fn decoded_len(self, decoded_len: RangeInclusive<usize>) -> Self {
        Self { decoded_len, ..self }
    }

    /// Sets where the voxels lie among the decoded bytes.
    pub fn layout(self, layout: ChunkLayout) -> Self {
        Self { layout, ..self }
    }

    /// A chunk of any shape that holds `voxel` everywhere.
    pub(crate) fn constant(voxel: &[u8], info: &ArrayInfo) -> Self {
        Self::new(voxel.to_vec(), info)
            .decoded_len(voxel.len()..=voxel.len())
            .layout(ChunkLayout::CONSTANT)
    }

    /// Whether the voxels can be copied straight from where they are stored.
    pub(crate) fn is_plain(&self) -> bool {
        self.codecs.is_empty()
            && self.after_decoding.is_none()
            && self.stream.is_none()
            && self.decoded_len.contains(&self.bytes.len())
    }

    /// Refuses a layout that would put voxels of this `shape` beyond the decoded bytes.
    pub(crate) fn check_layout(&self, shape: [usize; 4], voxel_size: usize) -> Result<()> {
        let (needed, promised) =
            (self.layout.len_for(shape, voxel_size), *self.decoded_len.start());
        if needed > promised {
            return Err(Error::corrupt(format!(
                "its format lays its voxels out over {needed} bytes, but promises only {promised}"
            )));
        }
        Ok(())
    }

    /// Keeps a huge stray file from being read into memory.
    pub(crate) fn check_stored_len(&self) -> Result<()> {
        let (found, needed) = (self.bytes.len(), *self.decoded_len.end());
        // Writers pad, and some compress badly.
        let generous = needed.saturating_mul(2).saturating_add(1 << 20);
        if found > generous.max(codec::max_encoded_len(&self.codecs, needed)) {
            return Err(Error::corrupt(format!(
                "it holds {found} bytes, far too many for {needed} bytes of voxels"
            )));
        }
        Ok(())
    }

    pub(crate) fn decode(self) -> Result<Chunk> {
        let decoded = match &self.stream {
            Some(stream) => stream.inflate(&self.bytes, self.room),
            None => (self.check_stored_len().and_then(|()| self.bytes.read()))
                .and_then(|it| codec::decode(it, &self.codecs, &self.decoded_len)),
        };
        let bytes = decoded.inspect_err(|_| self.bytes.discard())?;
        let chunk = Chunk { bytes, layout: self.layout };
        match self.after_decoding {
            Some(finish) => finish(chunk),
            None => Ok(chunk),
        }
    }
}

/// The voxels of one chunk, ready to be copied from.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub bytes: Bytes,
    pub layout: ChunkLayout,
}

impl Chunk {
    /// A chunk of any shape that holds `voxel` everywhere.
    pub fn constant(voxel: &[u8]) -> Self {
        Self { bytes: Bytes::copy_from_slice(voxel), layout: ChunkLayout::CONSTANT }
    }

    pub fn is_constant(&self) -> bool {
        self.layout.strides == ChunkLayout::CONSTANT.strides
    }
}

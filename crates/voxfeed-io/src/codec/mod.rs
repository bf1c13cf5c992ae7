//! A plain description of how a chunk is stored, and its decoding on the host.
//!
//! Every decoder is told the size to expect, so no header can make it allocate more.

mod bits;
mod compression;
mod jpeg;
mod lzw;
mod predictor;

use std::{ops::RangeInclusive, sync::Arc};

use bytes::Bytes;
pub use predictor::Predictor;
pub(crate) use {bits::Bits, compression::Compression, jpeg::Jpeg};

use crate::{
    chunk::{Chunk, Layout},
    marked::Marking,
    ranged::FileChunk,
    store::{Entry, Stored},
};

/// One step from voxels to stored bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Bits(Bits),
    Compression(Compression),
    Crc32c,
    Jpeg(Jpeg),
    Predictor(Predictor),
    /// TIFF's FillOrder 2: each stored byte has its lowest bit first.
    ReversedBits,
}

impl Codec {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Bits(_) => "packed bits",
            Self::Compression(compression) => compression.name(),
            Self::Crc32c => "crc32c",
            Self::Jpeg(_) => "jpeg",
            Self::Predictor(_) => "predictor",
            Self::ReversedBits => "reversed bits",
        }
    }
}

/// A chunk's stored bytes, and all that is needed to decode them.
pub(crate) struct Encoded {
    pub bytes: Stored,
    /// In the order of encoding.
    pub codecs: Arc<[Codec]>,
    /// The least and the most bytes that it may decode to. They differ for a TIFF's last strip.
    pub decoded_len: RangeInclusive<usize>,
    /// The decoded bytes before the first voxel that is wanted, as for a later time point.
    pub skip: usize,
    /// CZYX, in voxels.
    pub strides: [usize; 4],
    pub big_endian: bool,
    pub marking: Option<Box<Marking>>,
}

impl Encoded {
    /// Voxels that are in memory already.
    pub fn of(Chunk { bytes, layout: Layout { skip, strides, big_endian } }: Chunk) -> Self {
        let (decoded_len, bytes) = (bytes.len()..=bytes.len(), Stored::InMemory(bytes));
        Self { bytes, codecs: [].into(), decoded_len, skip, strides, big_endian, marking: None }
    }

    pub fn layout(&self) -> Layout {
        Layout { skip: self.skip, strides: self.strides, big_endian: self.big_endian }
    }

    /// A chunk that can be copied from where it lies, or else the same chunk back.
    #[expect(clippy::result_large_err, reason = "the error is the argument, handed back")]
    pub fn into_file_chunk(self) -> Result<FileChunk, Self> {
        let layout = self.layout();
        match self.bytes {
            Stored::InFile(file)
                if self.codecs.is_empty()
                    && self.marking.is_none()
                    && self.decoded_len.contains(&file.len()) =>
            {
                Ok(FileChunk { file, layout })
            }
            _ => Err(self),
        }
    }

    /// No codec doubles its input. This keeps a huge stray file from being read into memory.
    pub fn check_len(&self) -> Result<(), String> {
        let (found, needed) = (self.bytes.len(), self.decoded_len.end());
        if found > needed.saturating_mul(2).saturating_add(1 << 20) {
            return Err(format!(
                "it holds {found} bytes, far too many for {needed} bytes of voxels"
            ));
        }
        Ok(())
    }

    pub fn decode(self) -> Result<Chunk, String> {
        self.check_len().inspect_err(|_| self.bytes.entry().iter().for_each(Entry::forget))?;
        let layout = self.layout();
        let bytes = self.bytes.decode(|bytes| decode(bytes, &self.codecs, self.decoded_len))?;
        match self.marking {
            Some(marking) => marking.apply(Chunk { bytes, layout }),
            None => Ok(Chunk { bytes, layout }),
        }
    }
}

pub(crate) fn decode(
    mut bytes: Bytes,
    codecs: &[Codec],
    len: RangeInclusive<usize>,
) -> Result<Bytes, String> {
    let most = match codecs.first() {
        Some(Codec::Bits(bits)) => bits.packed_len(*len.end()),
        _ => *len.end(),
    };
    for (number, codec) in codecs.iter().enumerate().rev() {
        bytes = match codec {
            Codec::Compression(compression) => {
                // Beneath another codec, the result is a little larger than the voxels may be.
                let holds_voxels = codecs[..number]
                    .iter()
                    .all(|inner| matches!(inner, Codec::Bits(_) | Codec::Predictor(_)));
                let slack = if holds_voxels { 0 } else { most / 8 + 1024 };
                let inflated = compression.inflate(&bytes, most + slack);
                inflated
                    .map_err(|error| {
                        format!("its {} data is corrupt or cut short: {error}", compression.name())
                    })?
                    .into()
            }
            Codec::Bits(bits) => bits.unpack(&bytes[..bytes.len().min(most)]).into(),
            Codec::Jpeg(jpeg) => jpeg
                .decode(&bytes, most)
                .map_err(|error| format!("its JPEG data is corrupt or cut short: {error}"))?
                .into(),
            Codec::ReversedBits => bytes.iter().map(|byte| byte.reverse_bits()).collect(),
            Codec::Crc32c => bytes.slice_ref(without_checksum(&bytes)?),
            Codec::Predictor(predictor) => predictor.undo(bytes.into()).into(),
        };
    }
    check_decoded_len(bytes.len(), &len)?;
    Ok(bytes)
}

pub(crate) fn without_checksum(bytes: &[u8]) -> Result<&[u8], String> {
    match bytes.split_last_chunk() {
        Some((data, &sum)) if crc32c::crc32c(data) == u32::from_le_bytes(sum) => Ok(data),
        _ => Err("its crc32c checksum does not match".into()),
    }
}

/// Refuses a chunk that has decoded to too few or too many bytes.
pub fn check_decoded_len(len: usize, expected: &RangeInclusive<usize>) -> Result<(), String> {
    if !expected.contains(&len) {
        return Err(format!("it holds {len} bytes of voxels, not {}", expected.start()));
    }
    Ok(())
}

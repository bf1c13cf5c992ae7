use std::{borrow::Cow, cell::RefCell, io::Read, iter};

use bytes::Bytes;
use bzip2::bufread::MultiBzDecoder;
use zarrs::array::{
    BytesRepresentation, BytesToBytesCodecTraits, CodecOptions,
    codec::{BloscCodec, BloscCompressor, BloscShuffleMode},
};

use super::{Codec, DecoderError, deflate, lzw, undecodable};
use crate::Result;

type Inflated = Result<Vec<u8>, DecoderError>;

pub(super) const TOO_LONG: &str = "it inflates past its declared size";

thread_local! {
    /// A new context asks the processor for its features, which is slow in a virtual machine.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// The built-in compressions, for any format to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Blosc 1, with any compression within.
    Blosc,
    /// Zstandard.
    Zstd,
    /// Deflate in one or more gzip members.
    Gzip,
    /// Deflate in a zlib stream.
    Zlib,
    /// LZ4 as numcodecs frames it: the decoded size in four bytes, then one block.
    Lz4,
    /// TIFF's LZW.
    Lzw,
    /// TIFF's run-length encoding.
    PackBits,
    /// bzip2, in one or more streams.
    Bzip2,
    /// LZF, as h5py stores it: one block with no header.
    Lzf,
}

impl Codec for Compression {
    fn name(&self) -> &str {
        match self {
            Self::Blosc => "blosc",
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Lz4 => "lz4",
            Self::Lzw => "lzw",
            Self::PackBits => "packbits",
            Self::Bzip2 => "bzip2",
            Self::Lzf => "lzf",
        }
    }

    fn decode(&self, bytes: Bytes, max_len: usize) -> Result<Bytes> {
        Ok(self.inflate(&bytes, max_len).map_err(|error| undecodable(self.name(), error))?.into())
    }
}

impl Compression {
    /// Decompresses to at most `limit` bytes.
    fn inflate(self, bytes: &[u8], limit: usize) -> Inflated {
        match self {
            Self::Blosc => blosc(bytes, limit),
            Self::Zstd => {
                let mut out = Vec::with_capacity(limit);
                ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(bytes, &mut out))?;
                Ok(out)
            }
            Self::Gzip => Ok(deflate::gzip(bytes, limit)?),
            Self::Zlib => Ok(deflate::zlib(bytes, limit)?),
            Self::Lz4 => {
                let size = declared_size(bytes, 0, limit)?;
                Ok(lz4_flex::decompress(&bytes[4..], size)?)
            }
            Self::Lzw => Ok(lzw::decode(bytes, limit)?),
            Self::PackBits => pack_bits(bytes, limit),
            Self::Bzip2 => read_at_most(MultiBzDecoder::new(bytes), limit),
            Self::Lzf => Ok(lzf::decompress(bytes, limit).map_err(|error| error.to_string())?),
        }
    }
}

/// The little-endian size at `offset` of a header.
fn declared_size(bytes: &[u8], offset: usize, limit: usize) -> Result<usize, &'static str> {
    let field = bytes.get(offset..).and_then(<[u8]>::first_chunk).ok_or("it has no header")?;
    Some(u32::from_le_bytes(*field) as usize).filter(|&size| size <= limit).ok_or(TOO_LONG)
}

fn blosc(bytes: &[u8], limit: usize) -> Inflated {
    let size = BytesRepresentation::FixedSize(declared_size(bytes, 4, limit)? as u64);
    // Blosc's header says how to decode, so these settings play no part.
    let codec = BloscCodec::new(
        BloscCompressor::LZ4,
        1u8.try_into().map_err(|_| "level")?,
        None,
        BloscShuffleMode::NoShuffle,
        None,
    )?;
    Ok(codec.decode(Cow::Borrowed(bytes), &size, &CodecOptions::default())?.into_owned())
}

fn read_at_most(decoder: impl Read, limit: usize) -> Inflated {
    let mut out = Vec::with_capacity(limit + 1);
    decoder.take(limit as u64 + 1).read_to_end(&mut out)?;
    if out.len() > limit { Err(TOO_LONG.into()) } else { Ok(out) }
}

fn pack_bits(mut bytes: &[u8], limit: usize) -> Inflated {
    const CUT: &str = "it ends within a run";
    let mut out = Vec::with_capacity(limit);
    while out.len() < limit
        && let Some(&header) = bytes.split_off_first()
    {
        match usize::from(header) {
            literals @ ..128 => out.extend(bytes.split_off(..literals + 1).ok_or(CUT)?),
            128 => {}
            repeats => {
                out.extend(iter::repeat_n(bytes.split_off_first().ok_or(CUT)?, 257 - repeats))
            }
        }
    }
    Ok(out)
}

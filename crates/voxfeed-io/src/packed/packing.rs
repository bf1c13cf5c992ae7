use super::PARCEL_BYTES;
use crate::{
    codec::{Codec, Compression, Predictor},
    source::Source,
};

/// With its compressed bytes and its unshuffled copy, such a chunk takes 2 GiB of the device.
const MAX_CHUNK_BYTES: usize = 512 << 20;

/// A compression that has a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// None at all, as in one page of an otherwise compressed stack.
    Plain,
    /// TIFF's LZW.
    Lzw,
    /// numcodecs' LZ4.
    Lz4,
    /// Blosc 1, whose header names the compression within.
    Blosc,
}

/// The codecs of a chunk that a device can decode.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    /// What was done to the voxels first.
    pub predictor: Option<Predictor>,
    /// How the result was compressed.
    pub frame: Frame,
    pub(super) checksums: usize,
}

impl Packing {
    /// Whether `source` has anything to decompress, unless a device could not do that.
    pub(crate) fn is_compressed(source: &dyn Source) -> Result<bool, String> {
        let Some((codecs, chunk_bytes)) = source.encoding() else { return Ok(false) };
        let is_compressed = Self::of(codecs)?.frame != Frame::Plain;
        if is_compressed && chunk_bytes > MAX_CHUNK_BYTES {
            return Err(format!(
                "a chunk of {chunk_bytes} bytes is past the limit of 512 MiB for decoding on the device"
            ));
        }
        Ok(is_compressed)
    }

    /// Whether a GPU decodes `source` faster than the host does.
    pub(crate) fn is_faster_on_gpu(source: &dyn Source) -> bool {
        source.encoding().is_some_and(|(codecs, chunk_bytes)| {
            chunk_bytes <= PARCEL_BYTES && Self::of(codecs).is_ok_and(|it| it.frame == Frame::Lzw)
        })
    }

    pub(crate) fn of(codecs: &[Codec]) -> Result<Self, String> {
        let checksums = codecs.iter().rev().take_while(|&codec| *codec == Codec::Crc32c).count();
        let (predictor, compressions) = match &codecs[..codecs.len() - checksums] {
            [Codec::Predictor(predictor), rest @ ..] => (Some(*predictor), rest),
            all => (None, all),
        };
        let frame = match compressions {
            [] => Frame::Plain,
            [Codec::Compression(Compression::Lzw)] => Frame::Lzw,
            [Codec::Compression(Compression::Lz4)] => Frame::Lz4,
            [Codec::Compression(Compression::Blosc)] => Frame::Blosc,
            [other] | [other @ Codec::Bits(_), ..] => return Err(Self::no_kernel(other.name())),
            _ => return Err(Self::no_kernel("one codec inside another")),
        };
        Ok(Self { predictor, frame, checksums })
    }

    /// Why `what` cannot be decoded on a device.
    pub fn no_kernel(what: &str) -> String {
        format!("the device has no kernel for {what}, only for LZW and LZ4: decode on the host")
    }
}

//! The chains of codecs that a chunk may keep on its way to a device.

use std::sync::Arc;

use super::{Bits, Codec, Compression, Crc32c, Predictor};
use crate::{Error, Result};

/// A compression that has a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceCompression {
    /// No compression, as in one page of an otherwise compressed stack.
    Plain,
    /// TIFF's LZW.
    Lzw,
    /// LZ4 as numcodecs frames it.
    Lz4,
    /// Blosc 1, whose header names the compression within.
    Blosc,
}

/// The codecs of a chunk that a device can decode.
#[derive(Clone, Copy, Debug)]
pub struct DeviceCodecs {
    /// The predictor that was applied before the compression, if any.
    pub predictor: Option<Predictor>,
    /// How the chunk is compressed.
    pub compression: DeviceCompression,
    /// The checksums after the compressed bytes, which the host verifies.
    pub(crate) checksums: usize,
}

impl DeviceCodecs {
    pub(crate) fn of(mut codecs: &[Arc<dyn Codec>]) -> Result<Self> {
        let checksums = codecs.iter().rev().map_while(|codec| codec.downcast::<Crc32c>()).count();
        codecs = &codecs[..codecs.len() - checksums];
        let predictor = codecs.first().and_then(|codec| codec.downcast::<Predictor>()).copied();
        let compression = match &codecs[usize::from(predictor.is_some())..] {
            [] => DeviceCompression::Plain,
            [only] => match only.downcast() {
                Some(Compression::Lzw) => DeviceCompression::Lzw,
                Some(Compression::Lz4) => DeviceCompression::Lz4,
                Some(Compression::Blosc) => DeviceCompression::Blosc,
                _ => return Err(Self::no_kernel(only.name())),
            },
            [first, ..] if first.downcast::<Bits>().is_some() => {
                return Err(Self::no_kernel(first.name()));
            }
            _ => return Err(Self::no_kernel("one codec inside another")),
        };
        Ok(Self { predictor, compression, checksums })
    }

    /// The error for a `codec` that a device cannot decode.
    pub fn no_kernel(codec: &str) -> Error {
        Error::unsupported(format!(
            "the device has no kernel for {codec}, only for LZW and LZ4: decode on the host"
        ))
    }
}

//! A whole PNG file. A palette image gives its indices, and narrow greys are not stretched.

use std::io::Cursor;

use bytes::Bytes;
use png::{BitDepth, ColorType, Decoder, DecodingError};

use super::{Bits, Codec, undecodable};
use crate::{DataType, Error, ErrorKind, Result};

/// The header of a PNG. Its pixels decode to interleaved big-endian samples.
#[derive(Debug, PartialEq)]
pub(crate) struct Png {
    pub height: u32,
    pub width: u32,
    color: ColorType,
    depth: BitDepth,
}

impl Png {
    /// The signature and the IHDR chunk.
    pub const HEADER_BYTES: u64 = 33;

    pub fn of_header(file: &[u8]) -> Result<Self> {
        let mut decoder = Decoder::new(Cursor::new(file));
        let info = decoder
            .read_header_info()
            .map_err(|it| Error::caused_by(ErrorKind::Corrupt, it).context("not a valid PNG"))?;
        Ok(Self {
            height: info.height,
            width: info.width,
            color: info.color_type,
            depth: info.bit_depth,
        })
    }

    pub fn samples(&self) -> usize {
        self.color.samples()
    }

    pub fn data_type(&self) -> DataType {
        match (self.depth, self.color) {
            (BitDepth::One, ColorType::Grayscale) => DataType::Bool,
            (BitDepth::Sixteen, _) => DataType::U16,
            _ => DataType::U8,
        }
    }

    fn pixels(file: &[u8]) -> Result<Vec<u8>, DecodingError> {
        let mut reader = Decoder::new(Cursor::new(file)).read_info()?;
        let mut pixels = vec![0; reader.output_buffer_size().ok_or(DecodingError::LimitsExceeded)?];
        reader.next_frame(&mut pixels)?;
        Ok(pixels)
    }
}

impl Codec for Png {
    fn name(&self) -> &str {
        "png"
    }

    fn decode(&self, file: Bytes, _: usize) -> Result<Bytes> {
        // The header that the array was opened with has passed the limit on a chunk's size.
        if Self::of_header(&file)? != *self {
            return Err(Error::corrupt("its file was rewritten while it was in use"));
        }
        let pixels = Self::pixels(&file).map_err(|error| undecodable("PNG", error))?;
        let (width, row_samples) = (self.depth as usize, self.width as usize);
        if width >= 8 {
            return Ok(pixels.into());
        }
        let bits = Bits { width, row_samples, data_type: self.data_type(), low_byte_first: false };
        Ok(bits.unpack(&pixels).into())
    }

    /// A file may hold any amount of text, colour profiles and further frames.
    fn max_encoded_len(&self, _: usize) -> usize {
        usize::MAX
    }
}

//! A whole PNG file. A palette image gives its indices, and narrow greys are not stretched, unless
//! it is decoded to RGB.

use std::io::Cursor;

use bytes::Bytes;
use png::{BitDepth, ColorType, Decoder, DecodingError, Transformations};

use super::{Bits, Codec, undecodable};
use crate::{DataType, Error, ErrorKind, Result};

/// The header of a PNG. Its pixels decode to interleaved big-endian samples.
#[derive(Debug, PartialEq)]
pub(crate) struct Png {
    pub height: u32,
    pub width: u32,
    color: ColorType,
    depth: BitDepth,
    to_rgb: bool,
}

impl Png {
    /// The signature and the IHDR chunk.
    pub const HEADER_BYTES: u64 = 33;

    pub fn of_header(file: &[u8], to_rgb: bool) -> Result<Self> {
        let mut decoder = Decoder::new(Cursor::new(file));
        let info = decoder
            .read_header_info()
            .map_err(|it| Error::caused_by(ErrorKind::Corrupt, it).context("not a valid PNG"))?;
        Ok(Self {
            height: info.height,
            width: info.width,
            color: info.color_type,
            depth: info.bit_depth,
            to_rgb,
        })
    }

    pub fn samples(&self) -> usize {
        if self.to_rgb { 3 } else { self.color.samples() }
    }

    pub fn data_type(&self) -> DataType {
        match (self.depth, self.color) {
            (BitDepth::One, ColorType::Grayscale) if !self.to_rgb => DataType::Bool,
            (BitDepth::Sixteen, _) => DataType::U16,
            _ => DataType::U8,
        }
    }

    /// The pixels of `file`, and the samples that each has.
    fn pixels(&self, file: &[u8]) -> Result<(Vec<u8>, ColorType), DecodingError> {
        let mut decoder = Decoder::new(Cursor::new(file));
        if self.to_rgb {
            decoder.set_transformations(Transformations::EXPAND);
        }
        let mut reader = decoder.read_info()?;
        let mut pixels = vec![0; reader.output_buffer_size().ok_or(DecodingError::LimitsExceeded)?];
        let frame = reader.next_frame(&mut pixels)?;
        Ok((pixels, frame.color_type))
    }
}

/// `pixels` of `color` with their grey repeated and their alpha dropped. A sample has `N` bytes.
fn rgb<const N: usize>(pixels: Vec<u8>, color: ColorType) -> Vec<u8> {
    let picks = match color {
        ColorType::Rgb => return pixels,
        ColorType::Rgba => [0, 1, 2],
        _ => [0, 0, 0],
    };
    let pixels = pixels.as_chunks::<N>().0.chunks_exact(color.samples());
    Vec::from_iter(pixels.map(|pixel| picks.map(|at| pixel[at]))).into_flattened().into_flattened()
}

impl Codec for Png {
    fn name(&self) -> &str {
        "png"
    }

    fn decode(&self, file: Bytes, _: usize) -> Result<Bytes> {
        // The header that the array was opened with has passed the limit on a chunk's size.
        if Self::of_header(&file, self.to_rgb)? != *self {
            return Err(Error::corrupt("its file was rewritten while it was in use"));
        }
        let (pixels, color) = self.pixels(&file).map_err(|error| undecodable("PNG", error))?;
        if self.to_rgb {
            let rgb = if self.depth == BitDepth::Sixteen { rgb::<2> } else { rgb::<1> };
            return Ok(rgb(pixels, color).into());
        }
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

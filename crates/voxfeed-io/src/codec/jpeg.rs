//! JPEG as a TIFF's tiles and strips have it.

use std::sync::Arc;

use bytes::Bytes;
use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use super::{Codec, DecoderError, undecodable};
use crate::Result;

/// The markers that start and end a stream take this much each.
const MARKER_BYTES: usize = 2;
/// An encoder may round a strip up to its blocks.
const BLOCK_ROWS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Jpeg {
    /// A stream with the tables that all tiles share, or nothing.
    pub tables: Arc<[u8]>,
    /// Whether the TIFF says that its three samples are YCbCr.
    pub is_ycbcr: bool,
    pub width: usize,
    pub samples: usize,
}

impl Codec for Jpeg {
    fn name(&self) -> &str {
        "jpeg"
    }

    fn decode(&self, tile: Bytes, max_len: usize) -> Result<Bytes> {
        Ok(self.pixels(&tile, max_len).map_err(|error| undecodable("JPEG", error))?.into())
    }
}

impl Jpeg {
    /// At most `limit` bytes of pixels. YCbCr becomes RGB, as in libtiff's readers.
    fn pixels(&self, tile: &[u8], limit: usize) -> Result<Vec<u8>, DecoderError> {
        let stream = match (self.tables.len().checked_sub(MARKER_BYTES), tile.get(MARKER_BYTES..)) {
            (Some(tables @ MARKER_BYTES..), Some(rest)) => &[&self.tables[..tables], rest].concat(),
            _ => tile,
        };
        let row_bytes = self.width * self.samples;
        let options = DecoderOptions::default()
            .set_strict_mode(false)
            .set_max_width(self.width)
            .set_max_height((limit / row_bytes).next_multiple_of(BLOCK_ROWS));
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(stream), options);
        decoder.decode_headers()?;
        let (info, stored) =
            decoder.info().zip(decoder.input_colorspace()).ok_or("it has no frame")?;
        let found = (usize::from(info.components), usize::from(info.width));
        if found != (self.samples, self.width) {
            return Err(format!("it has {} samples and {} columns", found.0, found.1).into());
        }
        // The decoder takes three unmarked samples for YCbCr, but slides store plain RGB so. JFIF is never RGB.
        let is_ycbcr = self.is_ycbcr || tile.get(6..10) == Some(b"JFIF");
        let wanted = if is_ycbcr && self.samples == 3 { ColorSpace::RGB } else { stored };
        // Only the pixels are read strictly, so that a cut is an error. Strict headers would refuse two samples.
        decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(wanted));
        let mut pixels = decoder.decode()?;
        pixels.truncate(limit);
        Ok(pixels)
    }
}

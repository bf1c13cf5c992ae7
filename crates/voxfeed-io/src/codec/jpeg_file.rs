//! A whole JPEG file, baseline or progressive.

use bytes::Bytes;
use zune_jpeg::{
    JpegDecoder,
    errors::DecodeErrors,
    zune_core::{
        bytestream::{ZByteReaderTrait, ZCursor},
        colorspace::ColorSpace,
        options::DecoderOptions,
    },
};

use super::{Codec, undecodable};
use crate::{Error, ErrorKind, Result};

/// The header of a JPEG. Its pixels decode to grey, or to interleaved RGB.
#[derive(Debug, PartialEq)]
pub(crate) struct JpegFile {
    pub height: usize,
    pub width: usize,
    pub samples: usize,
    /// Whether grey decodes to RGB too.
    pub to_rgb: bool,
}

impl JpegFile {
    /// The header of `file`, and its EXIF data if it has any.
    pub fn of_header(file: impl ZByteReaderTrait) -> Result<(Self, Option<Vec<u8>>)> {
        Self::start(file).map(|(header, decoder)| (header, decoder.exif().cloned()))
    }

    fn start<T: ZByteReaderTrait>(file: T) -> Result<(Self, JpegDecoder<T>)> {
        let side = u16::MAX.into();
        // Cameras leave stray bytes between the parts of a header.
        let options = DecoderOptions::default().set_strict_mode(false);
        let options = options.set_max_width(side).set_max_height(side);
        let mut decoder = JpegDecoder::new_with_options(file, options);
        decoder.decode_headers().map_err(|error| match error {
            DecodeErrors::Unsupported(_) => Error::caused_by(ErrorKind::Unsupported, error),
            _ => Error::caused_by(ErrorKind::Corrupt, error).context("not a valid JPEG"),
        })?;
        let info = decoder.info().ok_or_else(|| Error::corrupt("it has no frame"))?;
        // The decoder's name for the bits of a sample.
        if info.pixel_density != 8 {
            return Err(Error::unsupported(format!(
                "JPEG of {} bits is not supported",
                info.pixel_density
            )));
        }
        let colours = if info.components == 1 { ColorSpace::Luma } else { ColorSpace::RGB };
        // The pixels are read strictly, so that a cut is an error.
        decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
        let (height, width) = (info.height.into(), info.width.into());
        Ok((Self { height, width, samples: colours.num_components(), to_rgb: false }, decoder))
    }
}

impl Codec for JpegFile {
    fn name(&self) -> &str {
        "jpeg"
    }

    fn decode(&self, file: Bytes, _: usize) -> Result<Bytes> {
        let (header, mut decoder) = Self::start(ZCursor::new(&file[..]))?;
        // The header that the array was opened with has passed the limit on a chunk's size.
        if header != (Self { to_rgb: false, ..*self }) {
            return Err(Error::corrupt("its file was rewritten while it was in use"));
        }
        let mut pixels = decoder.decode().map_err(|error| undecodable("JPEG", error))?;
        if self.to_rgb && self.samples == 1 {
            pixels = Vec::from_iter(pixels.iter().map(|&grey| [grey; 3])).into_flattened();
        }
        Ok(pixels.into())
    }

    /// A file may hold any amount of metadata, further images and even a video.
    fn max_encoded_len(&self, _: usize) -> usize {
        usize::MAX
    }
}

//! A TIFF as red, green and blue.

use std::sync::Arc;

use tiff::{decoder::IfdDecoder, tags::Tag};

use super::{geo::has_alpha, stack::Stack, tags::value};
use crate::{
    Error, OpenOptions, Result,
    source::{Source, view},
};

const WHITE_IS_ZERO: u64 = 0;
const BLACK_IS_ZERO: u64 = 1;
const RGB: u64 = 2;
const PALETTE: u64 = 3;
/// The codecs turn it into RGB.
const YCBCR: u64 = 6;

/// `stack`, as RGB if `options` ask for that. `tags` are those of its first page.
pub(super) fn apply(
    stack: Stack,
    tags: &mut IfdDecoder,
    options: &OpenOptions,
) -> Result<Arc<dyn Source>> {
    if !options.rgb {
        return Ok(Arc::new(stack));
    }
    let stored = match value(tags, Tag::PhotometricInterpretation, BLACK_IS_ZERO)? {
        BLACK_IS_ZERO | RGB | YCBCR => {
            let are_samples = value(tags, Tag::SamplesPerPixel, 1)? == stack.info.shape[0] as u64;
            return view::as_rgb(Arc::new(stack), are_samples && has_alpha(tags)?);
        }
        PALETTE => "indices into a palette",
        WHITE_IS_ZERO => "greys of which 0 is white",
        _ => "colours of another space, such as CMYK",
    };
    Err(Error::unsupported(format!(
        "its pixels are {stored}, which a TIFF cannot give as RGB; save it as RGB or as a PNG"
    )))
}

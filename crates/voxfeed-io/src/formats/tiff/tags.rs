//! The values of tags, and the errors of the `tiff` crate that parses them.

use std::io;

use tiff::{TiffError, TiffFormatError, decoder::IfdDecoder, tags::Tag};

use crate::{Error, ErrorKind, Result};

const MAX_TEXT_BYTES: u64 = 256 << 20;

pub(super) fn invalid(error: TiffError) -> Error {
    match error {
        TiffError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Error::from(error).with_message("the TIFF is cut short")
        }
        TiffError::IoError(error) => error.into(),
        TiffError::FormatError(TiffFormatError::InconsistentSizesEncountered) => Error::corrupt(
            "its tiles or strips do not fit its size: it is damaged, or has volumetric tiles (ImageDepth), which are not supported",
        ),
        TiffError::FormatError(TiffFormatError::UnknownPredictor(code)) => {
            Error::unsupported(format!("the predictor {code} is not supported"))
        }
        error => {
            let kind = match error {
                TiffError::UnsupportedError(_) => ErrorKind::Unsupported,
                TiffError::LimitsExceeded => ErrorKind::OverLimit,
                _ => ErrorKind::Corrupt,
            };
            Error::caused_by(kind, error).context("cannot read it as TIFF")
        }
    }
}

/// A tag of text or bytes, or nothing if it is absent.
pub(super) fn bytes(tags: &mut IfdDecoder, tag: Tag) -> Result<Vec<u8>> {
    let len = tags.find_entry(tag).map_or(0, |entry| entry.count().min(MAX_TEXT_BYTES));
    let mut bytes = vec![0; len as usize];
    tags.find_tag_bytes(tag, &mut bytes, 0).map_err(invalid)?;
    Ok(bytes)
}

pub(super) fn text(tags: &mut IfdDecoder, tag: Tag) -> Result<String> {
    Ok(String::from_utf8_lossy(&bytes(tags, tag)?).trim_matches('\0').trim().into())
}

pub(super) fn list(tags: &mut IfdDecoder, tag: Tag) -> Result<Vec<u64>> {
    Ok(tags.find_tag_unsigned_vec(tag).map_err(invalid)?.unwrap_or_default())
}

/// The number that a tag has, also if it repeats that for each sample.
pub(super) fn value(tags: &mut IfdDecoder, tag: Tag, default: u64) -> Result<u64> {
    match list(tags, tag)?[..] {
        [] => Ok(default),
        [first, ref rest @ ..]
            if rest.iter().all(|&it| it == first) && first <= u32::MAX.into() =>
        {
            Ok(first)
        }
        ref values => {
            Err(Error::unsupported(format!("the values {values:?} of {tag:?} are not supported")))
        }
    }
}

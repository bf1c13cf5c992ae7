//! Objects that are stored with a `Content-Encoding`, as `gsutil cp -Z` leaves them.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::{HeaderMap, header};

use crate::{Error, ErrorKind, Result, limits::MAX_CHUNK_BYTES};

/// Whether the body of an answer is gzip. Words that name no compression, such as `aws-chunked`, say nothing.
pub(super) fn is_gzip(headers: &HeaderMap) -> Result<bool> {
    let stated = headers.get(header::CONTENT_ENCODING).and_then(|value| value.to_str().ok());
    let stated = stated.unwrap_or_default().to_lowercase();
    let has = |names: &[&str]| stated.split(',').any(|word| names.contains(&word.trim()));
    if has(&["br", "zstd", "deflate", "compress"]) {
        return Err(Error::unsupported(format!(
            "its Content-Encoding {stated} is not supported, only gzip"
        )));
    }
    Ok(has(&["gzip", "x-gzip"]))
}

/// Whether Google's store unpacks the object for us, in which case it ignores any range.
pub(super) fn is_transcoded(headers: &HeaderMap) -> bool {
    headers.get("x-goog-stored-content-encoding").is_some_and(|stored| stored == "gzip")
}

pub(super) fn gunzip(body: &[u8]) -> Result<Bytes> {
    let mut plain = Vec::new();
    let read = MultiGzDecoder::new(body).take(MAX_CHUNK_BYTES as u64 + 1).read_to_end(&mut plain);
    match read {
        Ok(..=MAX_CHUNK_BYTES) => Ok(plain.into()),
        Ok(_) => Err(Error::over_limit(
            "with its Content-Encoding undone, it is past the limit of 2 GiB",
        )),
        Err(error) => Err(Error::caused_by(ErrorKind::Corrupt, error)
            .context("its Content-Encoding is gzip, but")),
    }
}

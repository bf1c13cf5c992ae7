//! Servers that answer a range with the whole file, as Python's `http.server` does.

use std::ops::Range;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http::{HeaderValue, StatusCode, header, response::Parts};

use super::refusal::{AttemptError, Refusal};
use crate::{Error, ErrorKind};

/// Every request downloads all that lies before its range, which only a small file can afford.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Takes the range that was asked for from the body, and makes `head` that of a partial answer.
pub(super) async fn cut_out(
    asked: &HeaderValue,
    is_header: bool,
    head: &mut Parts,
    mut pieces: impl Stream<Item = Result<Bytes, AttemptError>> + Unpin,
) -> Result<Bytes, AttemptError> {
    let stated_len = head.headers.remove(header::CONTENT_LENGTH);
    let stated_len: Option<u64> = stated_len.and_then(|len| len.to_str().ok()?.parse().ok());
    if !is_header && stated_len.is_none_or(|len| len > MAX_FILE_BYTES) {
        return Err(Error::over_limit(
            "the server ignores Range, which only works for files of a known size up to 256 MiB",
        )
        .into());
    }
    let range = resolve(asked, stated_len.unwrap_or(u64::MAX)).ok_or(Refusal::PastTheEnd)?;

    let (mut kept, mut position) = (Vec::new(), 0);
    // A file of no stated length is read to its end, to count it.
    while (position < range.end || stated_len.is_none())
        && let Some(piece) = pieces.try_next().await?
    {
        let at = |offset: u64| piece.len().min(offset.saturating_sub(position) as usize);
        kept.extend_from_slice(&piece[at(range.start)..at(range.end)]);
        position += piece.len() as u64;
    }
    let file_len = stated_len.unwrap_or(position);
    let range = resolve(asked, file_len).ok_or(Refusal::PastTheEnd)?;
    let served = format!("bytes {}-{}/{file_len}", range.start, range.end - 1);
    head.headers.insert(
        header::CONTENT_RANGE,
        served.try_into().map_err(|error| Error::caused_by(ErrorKind::Other, error))?,
    );
    head.status = StatusCode::PARTIAL_CONTENT;
    Ok(kept.into())
}

/// The bytes of a file that a Range header names, if there are any.
fn resolve(asked: &HeaderValue, file_len: u64) -> Option<Range<u64>> {
    let (first, last) = asked.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
    let range = match (first.parse().ok(), last.parse::<u64>().ok()) {
        (Some(first), Some(last)) => first..file_len.min(last.saturating_add(1)),
        (Some(first), None) => first..file_len,
        (None, suffix) => file_len.saturating_sub(suffix?)..file_len,
    };
    (!range.is_empty()).then_some(range)
}

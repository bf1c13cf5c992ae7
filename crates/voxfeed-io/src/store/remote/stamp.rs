//! What tells one version of a remote file from the next.

use http::{HeaderMap, header};
use xxhash_rust::xxh3::xxh3_128;

/// A hash of a file's ETag and time of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub u128);

impl Stamp {
    /// The stamp of a file that does not exist.
    pub const ABSENT: Self = Self(0);

    /// `None` if the server gives nothing by which a change could be seen.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let (tag, time) = (text(header::ETAG), text(header::LAST_MODIFIED));
        // A time counts whole seconds, so without a tag the length helps.
        let len = text(header::CONTENT_RANGE).and_then(|range| range.rsplit('/').next());
        let len = len.or(text(header::CONTENT_LENGTH)).filter(|_| tag.is_none());
        tag.or(time).map(|_| Self(xxh3_128(format!("{tag:?} {time:?} {len:?}").as_bytes())))
    }
}

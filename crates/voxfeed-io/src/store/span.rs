use std::ops::Range;

use bytes::Bytes;

/// The bytes of a file that a read asks for. The read comes back short if the file ends first.
// The disk cache names its entries by the `Debug` text of these variants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Span {
    /// The whole file.
    Whole,
    /// The bytes at these offsets.
    Range(Range<u64>),
    /// A header of this many bytes. Unlike a range, it works on every server and for every file size.
    First(u64),
    /// This many bytes at the file's end.
    Last(u64),
}

impl Span {
    /// The offsets that this span covers in a file of `file_len` bytes.
    pub(super) fn within(&self, file_len: u64) -> Range<u64> {
        match self {
            Self::Whole => 0..file_len,
            Self::Range(range) => range.start.min(range.end).min(file_len)..range.end.min(file_len),
            Self::First(len) => 0..file_len.min(*len),
            Self::Last(len) => file_len.saturating_sub(*len)..file_len,
        }
    }
}

/// Some of a file's bytes, and the length of the whole file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FilePart {
    /// The bytes of the [`Span`] that was asked for.
    pub bytes: Bytes,
    /// The length of the whole file.
    pub file_len: u64,
}

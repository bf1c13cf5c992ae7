//! From a chunk's compressed bytes to its voxels, for many chunks at once.
//!
//! [`decompress`] makes bytes, [`accumulate`] and [`unshuffle`] undo the filters that made them
//! compressible, and [`place()`] copies the voxels to where they belong.
//!
//! The compressed bytes are untrusted. Whatever they hold, a stream is read and written only within
//! its ranges, and its decoding ends.

mod differences;
mod lz4;
mod lzw;
mod place;
mod shuffle;
mod streams;

use std::ops::Range;

pub use differences::{Differences, accumulate};
pub use place::{BoxCopy, Destination, Origin, place};
pub use shuffle::{Shuffle, unshuffle};
pub use streams::{CORRUPT, CompressedStream, Method, decompress};

use crate::{DeviceArray, Error, Result, memory::U8};

/// Checks that `array` is made of bytes, and that each of `ranges` lies in it.
fn check_ranges(array: &DeviceArray, ranges: impl IntoIterator<Item = Range<usize>>) -> Result<()> {
    if array.element() != U8 {
        return Err(Error::WrongType { kernel: "decoding", found: array.element() });
    }
    match ranges.into_iter().find(|range| range.start > range.end || range.end > array.len()) {
        Some(range) => Err(Error::Mismatch(format!("{array:?} has no bytes {range:?}"))),
        None => Ok(()),
    }
}

/// Uploads the `starts` of chunks of `len` bytes each, once they are known to fit in `bytes`.
fn list_starts(bytes: &DeviceArray, starts: &[usize], len: usize) -> Result<DeviceArray> {
    check_ranges(bytes, starts.iter().map(|&start| start..start.saturating_add(len)))?;
    DeviceArray::checked_len([1, 1, 1, starts.len(), len])?;
    let starts = Vec::from_iter(starts.iter().map(|&start| start as u32));
    DeviceArray::upload_list(bytes.client(), &starts)
}

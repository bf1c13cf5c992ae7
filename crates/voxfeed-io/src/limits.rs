//! The limits that stores, formats and writers share.

use crate::{DataType, Error, Result};

/// The largest decoded chunk. A chunk is decoded whole, so this bounds one allocation.
pub(crate) const MAX_CHUNK_BYTES: usize = 2 << 30;
const MAX_AXIS_LENGTH: u64 = 1 << 30;

/// The bytes of a decoded chunk of `shape`, which must be within the limit.
pub(crate) fn checked_chunk_bytes(shape: &[u64], data_type: DataType) -> Result<usize> {
    let bytes = data_type.bytes_of(shape);
    if bytes > MAX_CHUNK_BYTES as u64 {
        return Err(Error::over_limit(format!(
            "a chunk of {shape:?} is larger than the limit of 2 GiB"
        )));
    }
    Ok(bytes as usize)
}

pub(crate) fn check_lengths(shape: &[u64]) -> Result<()> {
    if shape.iter().any(|&length| length > MAX_AXIS_LENGTH) {
        return Err(Error::over_limit(format!(
            "the shape {shape:?} has an axis longer than the limit of 2^30"
        )));
    }
    Ok(())
}

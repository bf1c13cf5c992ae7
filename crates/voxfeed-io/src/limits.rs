//! The limits that stores, formats and writers share.

use crate::{Error, Result};

/// The largest decoded chunk. A chunk is decoded whole, so this bounds one allocation.
pub(crate) const MAX_CHUNK_BYTES: usize = 2 << 30;
const MAX_AXIS_LENGTH: u64 = 1 << 30;

pub(crate) fn check_lengths(shape: &[u64]) -> Result<()> {
    if shape.iter().any(|&length| length > MAX_AXIS_LENGTH) {
        return Err(Error::over_limit(format!(
            "the shape {shape:?} has an axis longer than the limit of 2^30"
        )));
    }
    Ok(())
}

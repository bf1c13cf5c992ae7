use bytes::Bytes;

use super::Codec;
use crate::{Error, Result};

/// Zarr's checksum, in the four bytes after the data.
#[derive(Debug)]
pub(crate) struct Crc32c;

impl Codec for Crc32c {
    fn name(&self) -> &str {
        "crc32c"
    }

    fn decode(&self, encoded: Bytes, _: usize) -> Result<Bytes> {
        Ok(encoded.slice_ref(without_checksum(&encoded)?))
    }

    fn max_encoded_len(&self, len: usize) -> usize {
        len.saturating_add(size_of::<u32>())
    }
}

pub(crate) fn without_checksum(bytes: &[u8]) -> Result<&[u8]> {
    match bytes.split_last_chunk() {
        Some((data, &sum)) if crc32c::crc32c(data) == u32::from_le_bytes(sum) => Ok(data),
        _ => Err(Error::corrupt("its crc32c checksum does not match")),
    }
}

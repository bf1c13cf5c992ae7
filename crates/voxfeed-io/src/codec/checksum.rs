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

/// HDF5's checksum, in the four bytes after the data.
#[derive(Debug)]
pub(crate) struct Fletcher32;

impl Codec for Fletcher32 {
    fn name(&self) -> &str {
        "fletcher32"
    }

    fn decode(&self, encoded: Bytes, _: usize) -> Result<Bytes> {
        match encoded.split_last_chunk() {
            Some((data, &sum)) if fletcher32(data) == u32::from_le_bytes(sum) => {
                Ok(encoded.slice_ref(data))
            }
            _ => Err(Error::corrupt("its fletcher32 checksum does not match")),
        }
    }

    fn max_encoded_len(&self, len: usize) -> usize {
        len.saturating_add(size_of::<u32>())
    }
}

/// The sums are over big-endian words, in ones' complement: a multiple of 65,535 is 0 only if it is 0.
fn fletcher32(data: &[u8]) -> u32 {
    /// So few bytes cannot overflow the sums.
    const RUN_BYTES: usize = 1 << 20;
    let fold = |sum: u64| sum.checked_sub(1).map_or(0, |less| less % 0xffff + 1);
    let (mut low, mut high) = (0, 0);
    for run in data.chunks(RUN_BYTES) {
        let (words, odd) = run.as_chunks();
        for word in words.iter().copied().chain(odd.iter().map(|&byte| [byte, 0])) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (fold(low), fold(high));
    }
    (high << 16 | low) as u32
}

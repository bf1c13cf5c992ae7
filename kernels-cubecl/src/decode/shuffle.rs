//! Blosc's shuffles, which group a block's bytes or bits by their significance. TIFF's predictor 3
//! shuffles the bytes of each row.

use cubecl::prelude::*;

use super::list_starts;
use crate::{
    DeviceArray, Error, Result,
    walk::{items, spread},
};

/// How Blosc shuffled a chunk: block by block, of which the last may be short.
///
/// Bytes after a block's last whole element stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shuffle {
    element_bytes: usize,
    block_bytes: usize,
    is_by_bits: bool,
}

impl Shuffle {
    /// A shuffle in which a block holds the first byte of each element, then the second of each,
    /// and so on.
    pub fn bytes(element_bytes: usize, block_bytes: usize) -> Self {
        Self { element_bytes, block_bytes, is_by_bits: false }
    }

    /// A shuffle in which a block holds the least significant bit of each element, then the next of
    /// each, and so on. As in Blosc 1, a block is shuffled only if it has a multiple of eight
    /// elements.
    pub fn bits(element_bytes: usize, block_bytes: usize) -> Self {
        Self { element_bytes, block_bytes, is_by_bits: true }
    }
}

/// Restores the chunks of `len` bytes at `starts`, each to `distance` bytes further on.
///
/// # Errors
///
/// If `bytes` is not `u8`, a size of the shuffle is 0, `distance` is less than `len`, or a chunk
/// does not lie in `bytes` at both places.
pub fn unshuffle(
    bytes: &DeviceArray,
    starts: &[usize],
    len: usize,
    distance: usize,
    shuffle: Shuffle,
) -> Result<()> {
    let Shuffle { element_bytes, block_bytes, is_by_bits } = shuffle;
    if element_bytes == 0 || block_bytes == 0 || distance < len {
        let reason = format!("cannot undo {shuffle:?} on {len} bytes, to {distance} further on");
        return Err(Error::Mismatch(reason));
    }
    let moved = starts.iter().map(|start| start.saturating_add(distance));
    super::check_ranges(bytes, moved.map(|start| start..start.saturating_add(len)))?;
    let (client, list) = (bytes.client(), list_starts(bytes, starts, len)?);
    let (cubes, units) = spread(client, starts.len() * len);
    // SAFETY: each chunk lies in `bytes` at both places, and a byte comes from its own block.
    unsafe {
        gather::launch_unchecked(
            client,
            cubes,
            units,
            bytes.arg(),
            list.arg(),
            starts.len() as u32,
            len as u32,
            distance as u32,
            element_bytes.min(len + 1) as u32,
            block_bytes.min(len + 1) as u32,
            is_by_bits,
        );
    }
    Ok(())
}

#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments, reason = "they are the kernel's")]
fn gather(
    bytes: &mut [u8],
    starts: &[u32],
    chunks: u32,
    len: u32,
    distance: u32,
    element_bytes: u32,
    block_bytes: u32,
    #[comptime] is_by_bits: bool,
) {
    for task in items(chunks * len) {
        let in_chunk = task % len;
        let in_block = in_chunk % block_bytes;
        let block = starts[(task / len) as usize] + in_chunk - in_block;
        let elements = block_bytes.min(len - (in_chunk - in_block)) / element_bytes;
        let (element, rank) = (in_block / element_bytes, in_block % element_bytes);
        let plane = block + rank * elements;

        let byte = if comptime!(is_by_bits) {
            if element < elements && elements.is_multiple_of(8) {
                byte_from_bits(&*bytes, plane, elements / 8, element)
            } else {
                bytes[(block + in_block) as usize]
            }
        } else {
            bytes[select(element < elements, plane + element, block + in_block) as usize]
        };
        bytes[(block + in_block + distance) as usize] = byte;
    }
}

/// The byte whose bits are bit `number` of each of eight rows from `first` on.
#[cube]
fn byte_from_bits(bytes: &[u8], first: u32, row_bytes: u32, number: u32) -> u8 {
    let mut byte = 0u32;
    #[unroll]
    for row in 0..8u32 {
        let bits = bytes[(first + row * row_bytes + number / 8) as usize] as u32;
        byte |= ((bits >> (number % 8)) & 1) << row;
    }
    byte as u8
}

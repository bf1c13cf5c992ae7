//! Running sums of `u32`, and compaction, each in one pass over an array in C order.

mod compact;
mod sums;
mod tile_status;

pub use compact::compact;
pub use sums::{exclusive, inclusive, offsets};
pub(crate) use sums::{exclusive_alone, exclusive_in_split, rank_bits};
pub(crate) use tile_status::status_words;

use crate::memory::Needs;

/// The bytes of scratch that any scan or compaction of `len` elements needs.
pub fn scratch_bytes(len: usize) -> usize {
    needs(len).bytes()
}

fn needs(len: usize) -> Needs<0> {
    // An offset table is one longer.
    Needs { status_words: status_words(len.saturating_add(1)), lists: [] }
}

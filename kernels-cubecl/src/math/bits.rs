//! Masks of one bit for each element: element `i` is bit `i % 32` of word `i / 32`.

use cubecl::prelude::*;

/// The words of a mask of `len` elements. Those past the last element are 0, so that a [`window`]
/// may start anywhere up to `len`.
pub(crate) fn mask_words(len: usize) -> usize {
    len / 32 + 2
}

/// A word whose lowest `count` bits are set, for a `count` of up to 32.
#[cube]
pub(crate) fn low_bits(count: u32) -> u32 {
    ((1u64 << count as u64) - 1) as u32
}

/// The 32 bits of `mask` from bit `at` on.
#[cube]
pub(crate) fn window(mask: &[u32], at: u32) -> u32 {
    let word = (at / 32) as usize;
    ((((mask[word + 1] as u64) << 32) | mask[word] as u64) >> (at % 32) as u64) as u32
}

/// How many set bits lie below `bit`.
#[cube]
pub(crate) fn count_below(word: u32, bit: u32) -> u32 {
    (word & low_bits(bit)).count_ones()
}

/// Clears the lowest set bit, and says which it was.
#[cube]
pub(crate) fn pop_lowest(word: &mut u32) -> u32 {
    let bits = *word;
    *word = bits & (bits - 1);
    bits.trailing_zeros()
}

/// The set bit that has `rank` others below it.
#[cube]
pub(crate) fn nth_bit(word: u32, rank: u32) -> u32 {
    let mut bit = 0u32;
    #[unroll]
    for step in 0..5u32 {
        let further = bit + comptime!(16u32 >> step);
        bit = select(count_below(word, further) <= rank, further, bit);
    }
    bit
}

/// A mask, with the number of set bits before each word.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct RankedBits {
    pub words: Box<[u32]>,
    pub before: Box<[u32]>,
}

#[cube]
impl RankedBits {
    /// How many set bits come before `bit` of `word`.
    pub fn rank(&self, word: u32, bit: u32) -> u32 {
        self.before[word as usize] + count_below(self.words[word as usize], bit)
    }
}

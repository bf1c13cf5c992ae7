//! The two half-steps of Zhang-Suen and Guo-Hall, on 32 pixels at a time.

use cubecl::prelude::*;

use super::Thinning;
use crate::walk::{RowPieces, cube};

/// The rows and columns of the 3 × 3 window, clockwise from north.
const RING: [(usize, u64); 8] = [(0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0), (0, 0)];

/// Writes what is left of the channel that starts at word `first`. It gives 0 if that is all of it.
#[cube]
pub(super) fn peel(
    from: &[u32],
    to: &mut [u32],
    pieces: &RowPieces,
    first: u32,
    #[comptime] method: Thinning,
    #[comptime] is_second: bool,
) -> u32 {
    let mut peeled = 0u32;
    for step in cube::share(pieces.per_channel()) {
        let number = first + step;
        let mut word = from[number as usize];
        if word != 0 {
            let piece = pieces.locate(number);
            let mut rows = Sequence::<u64>::new();
            #[unroll]
            for row in 0..3i32 {
                rows.push(pieces.row_near(from, number, &piece, 0i32, row - 1));
            }
            // The second half-step is the first, turned by a half.
            let mut ring = Sequence::new();
            #[unroll]
            for turn in 0..8usize {
                let at = comptime!((turn + 4 * usize::from(is_second)) % 8);
                ring.push((rows[comptime!(RING[at].0)] >> comptime!(RING[at].1)) as u32);
            }
            let goes = if comptime!(method == Thinning::ZhangSuen) {
                zhang_suen(&ring)
            } else {
                guo_hall(&ring)
            };
            peeled |= word & goes;
            word &= !goes;
        }
        to[number as usize] = word;
    }
    peeled
}

/// The bits that are set in at least one of `words`, and in at least two.
#[cube]
fn once_and_twice(words: &Sequence<u32>) -> (u32, u32) {
    let mut once = 0u32;
    let mut twice = 0u32;
    #[unroll]
    for at in 0..words.len() {
        twice |= once & words[at];
        once |= words[at];
    }
    (once, twice)
}

#[cube]
fn zhang_suen(ring: &Sequence<u32>) -> u32 {
    let mut rises = Sequence::new();
    let mut gaps = Sequence::new();
    #[unroll]
    for at in 0..8usize {
        rises.push(!ring[at] & ring[comptime!((at + 1) % 8)]);
        gaps.push(!ring[at]);
    }
    let (one_rise, two_rises) = once_and_twice(&rises);
    let (_, two_neighbours) = once_and_twice(ring);
    let (_, two_gaps) = once_and_twice(&gaps);
    let is_sheltered = ring[2usize] & ring[4usize] & (ring[0usize] | ring[6usize]);
    one_rise & !two_rises & two_neighbours & two_gaps & !is_sheltered
}

#[cube]
fn guo_hall(ring: &Sequence<u32>) -> u32 {
    let mut crossings = Sequence::new();
    let mut early_pairs = Sequence::new();
    let mut late_pairs = Sequence::new();
    let mut is_surrounded = u32::MAX.runtime();
    #[unroll]
    for side in 0..4usize {
        let (own, corner) = (ring[comptime!(2 * side)], ring[comptime!(2 * side + 1)]);
        let next = ring[comptime!((2 * side + 2) % 8)];
        crossings.push(!own & (corner | next));
        early_pairs.push(own | corner);
        late_pairs.push(corner | next);
        is_surrounded &= (own | corner) & (corner | next);
    }
    let (one_crossing, two_crossings) = once_and_twice(&crossings);
    let (_, two_early) = once_and_twice(&early_pairs);
    let (_, two_late) = once_and_twice(&late_pairs);
    let is_sheltered = (ring[4usize] | ring[5usize] | !ring[7usize]) & ring[6usize];
    one_crossing & !two_crossings & two_early & two_late & !is_surrounded & !is_sheltered
}

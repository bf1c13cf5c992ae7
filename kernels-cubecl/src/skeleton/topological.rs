//! Thinning that keeps topology. A *neighbourhood* is the 3³ voxels around one, as bit `9z + 3y + x`.
//!
//! Simple voxels that lie open to one side are peeled one at a time, each if it is still simple. Words
//! that are peeled at once never touch, so the result is that of a fixed serial order.

use cubecl::prelude::*;

use crate::{
    math::bits::pop_lowest,
    walk::{RowPieces, cube},
};

const CENTRE: u32 = 1 << 13;
const FACES: u32 = 0o020_252_020;
const FACES_AND_EDGES: u32 = 0o272_757_272;

/// The voxels with a next one along x, y or z, and how many bits away it is.
fn steps(axis: usize) -> (u32, u32) {
    [(0o333_333_333, 1), (0o077_077_077, 3), (0o000_777_777, 9)][axis]
}

/// Peels the channel that starts at word `first`. It gives 0 if this unit found nothing to peel.
#[cube]
pub(super) fn peel_all_sides(
    words: &mut [u32],
    open: &mut [u32],
    pieces: &RowPieces,
    first: u32,
) -> u32 {
    let mut peeled = 0u32;
    for side in select(pieces.depth > 1, 0u32, 2u32)..6u32 {
        let sign = 2 * (side % 2) as i32 - 1;
        let (dz, dy) = (select(side / 2 == 0, sign, 0), select(side / 2 == 1, sign, 0));
        let shift = (1 + select(side / 2 == 2, sign, 0)) as u64;
        for step in cube::share(pieces.per_channel()) {
            let number = first + step;
            let mut word = words[number as usize];
            if word != 0 {
                word &= !((pieces.row_near(&*words, number, &pieces.locate(number), dz, dy)
                    >> shift) as u32);
            }
            // A plate's inside would become simple voxel by voxel, and be slit into a comb.
            if word != 0 {
                word = removable(&*words, pieces, number, word, false);
            }
            open[number as usize] = word;
        }
        for parity in 0..8u32 {
            cube::sync();
            let (z, y, x) = (parity / 4, parity / 2 % 2, parity % 2);
            let (rows, columns) = ((pieces.height + 1 - y) / 2, (pieces.per_row + 1 - x) / 2);
            for step in cube::share((pieces.depth + 1 - z) / 2 * rows * columns) {
                let row = (2 * (step / columns / rows) + z) * pieces.height
                    + 2 * (step / columns % rows)
                    + y;
                let number = first + row * pieces.per_row + 2 * (step % columns) + x;
                if open[number as usize] != 0 {
                    let gone = removable(&*words, pieces, number, open[number as usize], true);
                    words[number as usize] ^= gone;
                    peeled |= gone;
                }
            }
        }
        cube::sync();
    }
    peeled
}

/// The `open` voxels of a word that are simple and end no line: as things are, or each once those
/// before it are gone.
#[cube]
fn removable(
    words: &[u32],
    pieces: &RowPieces,
    number: u32,
    open: u32,
    #[comptime] is_in_turn: bool,
) -> u32 {
    let piece = pieces.locate(number);
    let mut rows = Array::<u64>::new(9usize);
    #[unroll]
    for row in 0..9i32 {
        rows[row as usize] = pieces.row_near(words, number, &piece, row / 3 - 1, row % 3 - 1);
    }
    let mut pending = open;
    let mut peeled = 0u32;
    while pending != 0 {
        let bit = pop_lowest(&mut pending);
        let mut neighbourhood = 0u32;
        #[unroll]
        for row in 0..9u32 {
            neighbourhood |= ((rows[row as usize] >> bit as u64) as u32 & 7) << (3 * row);
        }
        if (neighbourhood & !CENTRE).count_ones() > 1 {
            let goes = u32::cast_from(is_simple(neighbourhood)) << bit;
            if is_in_turn {
                rows[4usize] ^= (goes as u64) << 1;
            }
            peeled |= goes;
        }
    }
    peeled
}

/// Whether a voxel's neighbours are one component, and the background at its faces is one too
/// (Bertrand and Malandain, 1994).
#[cube]
fn is_simple(neighbourhood: u32) -> bool {
    let (object, background) = (neighbourhood & !CENTRE, !neighbourhood & FACES_AND_EDGES);
    let faces = background & FACES;
    flood(object, object, true) == object && flood(faces, background, false) & FACES == faces
}

/// The part of `within` that is connected to the first of `seeds`.
#[cube]
fn flood(seeds: u32, within: u32, #[comptime] crosses_corners: bool) -> u32 {
    let mut reached = seeds & !(seeds - 1);
    let mut before = 0u32;
    while reached != before {
        before = reached;
        #[unroll]
        for axis in 0..3usize {
            let (leading, bits) = (comptime!(steps(axis).0), comptime!(steps(axis).1));
            let from = if crosses_corners { reached } else { before };
            reached |= ((from & leading) << bits) | ((from >> bits) & leading);
        }
        reached &= within;
    }
    reached
}

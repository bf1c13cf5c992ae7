//! The nodes of a dense union-find, and the joins between them.
//!
//! A *segment* is a run of like voxels within one row and one word of the mask. Its node is 32
//! times its word, plus its number in that word. So nodes ascend in C order.

use cubecl::prelude::*;

use super::forest::Forest;
use crate::{
    math::bits::{count_below, low_bits, pop_lowest, window},
    selection::Selector,
    walk::{RowPieces, items},
};

#[derive(CubeType, CubeLaunch)]
pub(super) struct Segments {
    pub voxels: Box<[u32]>,
    /// The first voxel of each segment.
    pub starts: Box<[u32]>,
}

#[cube]
impl Segments {
    /// The node of a set voxel.
    pub fn node(&self, voxel: u32) -> u32 {
        let word = voxel / 32;
        32 * word + count_below(self.starts[word as usize], voxel % 32 + 1) - 1
    }
}

/// One of the four rows before a voxel's own that hold neighbours, as `(dz, dy)`.
fn earlier_row(number: usize) -> (i32, i32) {
    [(0, -1), (-1, 0), (-1, -1), (-1, 1)][number]
}

#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments, reason = "a kernel takes its buffers one by one")]
pub(super) fn cut<T: Numeric, N: Size>(
    values: &[T],
    selector: Selector,
    segments: &mut Segments,
    forest: &Forest,
    words: u32,
    width: u32,
    #[comptime] is_multi_label: bool,
    #[define(T)] _element: ElemType,
) {
    for word in items(words) {
        let voxels = selector.word::<T, N>(values, word);
        let mut starts = voxels & !(voxels << 1);
        if voxels != 0 {
            for row_start in range_stepped((width - 32 * word % width) % width, 32, width) {
                starts |= voxels & (1 << row_start);
            }
            if is_multi_label {
                let mut followers = voxels & !starts;
                while followers != 0 {
                    let bit = pop_lowest(&mut followers);
                    let at = (32 * word + bit) as usize;
                    starts |= u32::cast_from(values[at] != values[at - 1]) << bit;
                }
            }
            for node in 32 * word..32 * word + starts.count_ones() {
                forest.set_parent(node, node);
            }
        }
        segments.voxels[word as usize] = voxels;
        segments.starts[word as usize] = starts;
    }
}

/// Joins each two segments that touch, at the first place where they do.
#[cube(launch_unchecked)]
pub(super) fn join<T: Numeric>(
    values: &[T],
    segments: &Segments,
    forest: &Forest,
    pieces: RowPieces,
    #[comptime] reach: u32,
    #[comptime] is_multi_label: bool,
    #[define(T)] _element: ElemType,
) {
    for number in items(pieces.len) {
        let piece = pieces.locate(number);
        let (at, rest) = (piece.at, pieces.width - piece.x);
        let own = window(&segments.voxels, at) & low_bits(rest.min(32));
        if own != 0 {
            let starts = own & window(&segments.starts, at);
            let continued = starts & to_the_left(&segments.voxels, at, piece.x);
            join_pairs(values, segments, forest, continued, at, at - 1, is_multi_label);

            #[unroll]
            for row in 0..comptime!(if reach == 1 { 2usize } else { 4usize }) {
                let dz = comptime!(earlier_row(row).0);
                let dy = comptime!(earlier_row(row).1);
                let (z, y) = (piece.z as i32 + dz, piece.y as i32 + dy);
                if z >= 0 && y >= 0 && y <= (pieces.height - 1) as i32 {
                    let step = (dz * pieces.height as i32 + dy) * pieces.width as i32;
                    let there = at + u32::reinterpret(step);
                    let other = window(&segments.voxels, there);
                    let other_starts = window(&segments.starts, there);
                    let facing = own & other & (starts | other_starts);
                    join_pairs(values, segments, forest, facing, at, there, is_multi_label);

                    // Segments that only meet diagonally do so where one ends and the other starts.
                    if comptime!(dz.unsigned_abs() + dy.unsigned_abs() < reach) {
                        let left = to_the_left(&segments.voxels, there, piece.x);
                        let pairs = starts & left & (other_starts | !other);
                        join_pairs(values, segments, forest, pairs, at, there - 1, is_multi_label);

                        let goes_on =
                            window(&segments.voxels, at + 1) & !window(&segments.starts, at + 1);
                        let right =
                            window(&segments.starts, there + 1) & low_bits((rest - 1).min(32));
                        let pairs = own & !goes_on & right;
                        join_pairs(values, segments, forest, pairs, at, there + 1, is_multi_label);
                    }
                }
            }
        }
    }
}

/// For the 32 voxels from `at` on, whether the one before each is set. `x` is the column of `at`.
#[cube]
fn to_the_left(voxels: &[u32], at: u32, x: u32) -> u32 {
    let step = x.min(1);
    window(voxels, at - step) << (1 - step)
}

/// For each bit of `pairs`, joins the voxels that far from `here` and from `there`.
#[cube]
fn join_pairs<T: Numeric>(
    values: &[T],
    segments: &Segments,
    forest: &Forest,
    pairs: u32,
    here: u32,
    there: u32,
    #[comptime] is_multi_label: bool,
) {
    let mut pending = pairs;
    while pending != 0 {
        let bit = pop_lowest(&mut pending);
        let (one, other) = (here + bit, there + bit);
        let is_alike = if is_multi_label {
            values[one as usize] == values[other as usize]
        } else {
            true.runtime()
        };
        if is_alike {
            forest.join(segments.node(one), segments.node(other));
        }
    }
}

//! Squares of 8 × 8 voxels in a `u64`, at bit `8u + v`: a leaf's slices and faces.

use cubecl::prelude::*;

const FIRST_COLUMN: u64 = 0x0101_0101_0101_0101;

/// Bit `(u, v)` becomes the square's at `(u + du, v + dv)`, or 0 if that is outside.
#[cube]
pub(super) fn shifted(square: u64, du: i32, dv: i32) -> u64 {
    let (rows, columns) = (8 * du.abs().min(7) as u64, dv.abs().min(7) as u64);
    let moved = select(du < 0, square << rows, square >> rows);
    let staying = (0xff >> columns) * FIRST_COLUMN;
    let moved = select(dv < 0, (moved & staying) << columns, (moved >> columns) & staying);
    select(du.abs() < 8 && dv.abs() < 8, moved, 0)
}

/// The voxels with no other just before them along `v`.
#[cube]
pub(super) fn run_starts(square: u64) -> u64 {
    square & !((square << 1) & !FIRST_COLUMN)
}

/// The 8 voxels at `v`, as a byte.
#[cube]
pub(super) fn column(square: u64, v: u32) -> u64 {
    // The product gathers bit 8u in bit 56 + u, and no two of its terms meet.
    (((square >> v as u64) & FIRST_COLUMN) * 0x0102_0408_1020_4080) >> 56
}

/// Clears the first voxel, and says which it was.
#[cube]
pub(super) fn pop_first(square: &mut u64) -> u32 {
    let bits = *square;
    *square = bits & (bits - 1);
    bits.trailing_zeros()
}

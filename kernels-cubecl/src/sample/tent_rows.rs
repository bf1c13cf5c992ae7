//! A whole row of blends under a tent, for a unit that has the row to itself, as on the CPU.
//!
//! If the row runs along an axis of the volume, all its voxels have the same taps across that axis.
//! So those are blended first, in vectors, and each output then needs only a few taps along the row.

use cubecl::prelude::*;

use super::{
    lookup::{BrickTable, Position, floor},
    tent::Taps,
};
use crate::math::{missing::is_present, rounding::rounded};

/// The columns that are blended together. No brick is narrower or lower.
const PIECE: usize = 16;
/// The columns that are kept.
const WINDOW: usize = 256;
/// The widest tent that fits in the window wherever it starts in a piece.
const MAX_RADIUS: f32 = ((WINDOW - PIECE) / 2 - 1) as f32;

/// Whether [`blend_row`] serves a row with this `step`, along the volume's axis y (1) or x (2).
#[cube]
pub(super) fn runs_along(
    words: &[u32],
    table: &BrickTable,
    step: &Position,
    #[comptime] axis: usize,
) -> bool {
    step.z == 0
        && step.along(comptime!(3 - axis)) == 0
        && table.rules.radius(words, axis) <= MAX_RADIUS
}

/// Some columns of the volume, each blended across the row.
#[derive(CubeType)]
struct Window<Real: Float> {
    /// The values on the line of voxels that is nearest to the row.
    nearest: Array<Real>,
    /// The means of the voxels that are present, and the sums of their weights.
    means: Array<Real>,
    totals: Array<Real>,
}

#[cube]
fn locate(
    words: &[u32],
    table: &BrickTable,
    z: u32,
    line: u32,
    column: u32,
    #[comptime] axis: usize,
) -> usize {
    if comptime!(axis == 2) {
        table.locate(words, z, line, column)
    } else {
        table.locate(words, z, column, line)
    }
}

/// The converted values of the piece that starts at `first` in the pool.
#[cube]
fn piece<Stored: Numeric, Real: Float>(
    pool: &[Stored],
    words: &[u32],
    table: &BrickTable,
    first: usize,
    #[comptime] axis: usize,
) -> Array<Real> {
    let stride = comptime!(if axis == 2 { 1usize } else { 1 << table.brick.log2[2] });
    let mut values = Array::<Real>::new(PIECE);
    #[unroll]
    for i in 0..PIECE {
        values[i] = table.rules.convert::<Stored, Real>(words, pool[first + comptime!(i * stride)]);
    }
    values
}

/// Fills `output[to..to + count]` with the blends from `start` on, as [`tent`](super::tent::tent)
/// would but for rounding. The tile's validity has no slabs.
#[cube]
pub(super) fn blend_row<Stored: Numeric, Out: Numeric, Real: Float>(
    pool: &[Stored],
    words: &[u32],
    table: &BrickTable,
    start: &Position,
    step: &Position,
    output: &mut [Out],
    to: u32,
    count: u32,
    #[comptime] axis: usize,
) {
    let (rules, across, middle) = (&table.rules, comptime!(3 - axis), start.rounding());
    let (z, line) = (floor(middle.z), floor(middle.along(across)));
    let is_inside = rules.has_index(words, z, 0usize) && rules.has_index(words, line, across);
    let slices = Taps::new(words, table, start.z, 0usize);
    let lines = Taps::new(words, table, start.along(across), across);

    // The outputs are made in the order of their columns, so that the window only moves on.
    let is_backward = step.along(axis) >> 63 == 1;
    let last = start.moved(step, select(is_backward, 0u32, count.max(1) - 1));
    let needed = Taps::new(words, table, last.along(axis), axis).end;
    let mut window = Window::<Real> {
        nearest: Array::<Real>::new(WINDOW),
        means: Array::<Real>::new(WINDOW),
        totals: Array::<Real>::new(WINDOW),
    };
    let mut first = 0u32;
    let mut end = 0u32;
    let beyond = rules.beyond::<Real>(words);
    for number in 0..count {
        let i = select(is_backward, count - 1 - number, number);
        let at = start.moved(step, i);
        let column = floor(at.rounding().along(axis));
        let mut value = beyond;
        if is_inside && rules.has_index(words, column, axis) {
            let taps = Taps::new(words, table, at.along(axis), axis);
            if taps.end > end {
                first = taps.first & comptime!(!(PIECE as u32 - 1));
                end = (first + WINDOW as u32).min(needed.max(taps.end));
                for column in range_stepped(first, end, PIECE as u32) {
                    let centre = locate(words, table, z, line, column, axis);
                    let nearest = piece::<Stored, Real>(pool, words, table, centre, axis);
                    let mut bases = Array::<Real>::new(PIECE);
                    let mut sums = Array::<Real>::new(PIECE);
                    let mut totals = Array::<Real>::new(PIECE);
                    #[unroll]
                    for i in 0..PIECE {
                        bases[i] =
                            select(is_present::<Real>(nearest[i]), nearest[i], Real::new(0.0f32));
                        sums[i] = Real::new(0.0f32);
                        totals[i] = Real::new(0.0f32);
                    }
                    for z in slices.first..slices.end {
                        for line in lines.first..lines.end {
                            let weight = Real::cast_from(slices.weight(z) * lines.weight(line));
                            let from = locate(words, table, z, line, column, axis);
                            let values = piece::<Stored, Real>(pool, words, table, from, axis);
                            #[unroll]
                            for i in 0..PIECE {
                                let counts = is_present::<Real>(values[i]);
                                sums[i] +=
                                    weight * (select(counts, values[i], bases[i]) - bases[i]);
                                totals[i] += select(counts, weight, Real::new(0.0f32));
                            }
                        }
                    }
                    #[unroll]
                    for i in 0..PIECE {
                        let (at, total) = ((column - first) as usize + i, totals[i]);
                        window.nearest[at] = nearest[i];
                        window.means[at] =
                            bases[i] + sums[i] / total.max(Real::new(f32::MIN_POSITIVE));
                        window.totals[at] = total;
                    }
                }
            }
            value = window.nearest[(column - first) as usize];
            if is_present::<Real>(value) {
                value = window.means[(column - first) as usize];
                let mut sum = Real::new(0.0f32);
                let mut total = Real::new(0.0f32);
                for tap in taps.first..taps.end {
                    let at = (tap - first) as usize;
                    let weight = Real::cast_from(taps.weight(tap)) * window.totals[at];
                    sum += weight * (window.means[at] - value);
                    total += weight;
                }
                value += sum / total;
            }
        }
        output[(to + i) as usize] = rounded::<Real, Out>(value);
    }
}

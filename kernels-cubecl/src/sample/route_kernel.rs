//! The device's side of sampling along a route.

use cubecl::prelude::*;

use super::{
    Checks,
    lookup::{BrickTable, Mode, Position, blend, corners, nearest},
    tiles::TileRows,
};
use crate::{
    math::{missing::corner_weight, rounding::rounded},
    walk::Walk,
    warp::{
        largest_coverage,
        trace::{BorderFill, DeviceRoute, ONE, position_of},
    },
};

// A tile's record, in 32-bit words. Voxels of the volume count from the first of its page table.
pub(super) const SAMPLE: usize = 0;
/// The index in the output of its channel's first voxel.
pub(super) const CHANNEL_START: usize = 1;
pub(super) const OUTPUT_ORIGIN: usize = 2;
pub(super) const OUTPUT_SHAPE: usize = 5;
/// The table's first voxel in the volume, as `i32`.
pub(super) const TABLE_ORIGIN: usize = 8;
pub(super) const SOURCE_FIRST: usize = 11;
pub(super) const SOURCE_LAST: usize = 14;
pub(super) const TABLE_START: usize = 17;
pub(super) const TABLE_STRIDES: usize = 18;
pub(super) const BLENDS: usize = 20;
pub(super) const RECORD_WORDS: usize = 21;

/// A row of the walk is a row of a tile. The record of a tile's validity lies before its page table.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn sample_route_tiles<Stored: Numeric, Out: Numeric, Real: Float>(
    pool: &[Stored],
    words: &[u32],
    route: &DeviceRoute,
    output: &mut [Out],
    rows: TileRows,
    walk: Walk,
    #[comptime] mode: Mode,
    #[comptime] votes: bool,
    #[define(Stored, Out, Real)] _types: [ElemType; 3],
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let (slice, j) = rows.tile_height.div_mod(run.row);
        let (tile, k) = rows.tile_depth.div_mod(slice);
        let record = tile as usize * RECORD_WORDS;
        if k < words[record + OUTPUT_SHAPE] && j < words[record + OUTPUT_SHAPE + 1] {
            let first_entry = words[record + TABLE_START];
            let table = BrickTable::new(
                first_entry,
                words[record + TABLE_STRIDES],
                words[record + TABLE_STRIDES + 1],
                first_entry as usize - comptime!(mode.checks.words()),
                mode,
            );
            let (sample, blends) = (words[record + SAMPLE], words[record + BLENDS] != 0);
            let (z, y) = (words[record + OUTPUT_ORIGIN] + k, words[record + OUTPUT_ORIGIN + 1] + j);
            let left = words[record + OUTPUT_ORIGIN + 2];
            let row = words[record + CHANNEL_START] + z * rows.slice_stride + y * rows.row_stride;
            let mut origin = Sequence::<i64>::new();
            let mut first = Sequence::<i64>::new();
            let mut last = Sequence::<i64>::new();
            #[unroll]
            for axis in 0..3usize {
                let voxel = i32::reinterpret(words[record + comptime!(TABLE_ORIGIN + axis)]);
                // Without a blend the lookup rounds down, so it is given half a voxel more.
                origin.push(voxel as i64 * ONE - select(blends, 0i64, ONE / 2));
                first.push(i32::reinterpret(words[record + comptime!(SOURCE_FIRST + axis)]) as i64);
                last.push(i32::reinterpret(words[record + comptime!(SOURCE_LAST + axis)]) as i64);
            }

            let loaded = route.preload(sample);
            let end = run.end.min(words[record + OUTPUT_SHAPE + 2]);
            for i in range_stepped(run.first, end, walk.lanes()) {
                let mut position = position_of(z, y, left + i);
                let edge = route.trace(sample, &loaded, &mut position);
                let mut is_ours = true;
                #[unroll]
                for axis in 0..3usize {
                    position[axis] -= origin[axis];
                    let voxel = position[axis] >> 32;
                    is_ours = is_ours && voxel >= first[axis] && voxel <= last[axis];
                }
                if is_ours {
                    let at = Position {
                        z: u64::reinterpret(position[0usize]),
                        y: u64::reinterpret(position[1usize]),
                        x: u64::reinterpret(position[2usize]),
                    };
                    let to = (row + left + i) as usize;
                    let fill = route.fill::<Out>(sample, &edge, 0.0f32);
                    if !blends {
                        output[to] = select(
                            edge.is_outside,
                            fill,
                            nearest::<Stored, Out>(pool, words, &table, &at),
                        );
                    } else if edge.coverage == 0.0 && (votes || comptime!(mode.writes_floats)) {
                        // Wholly beyond a constant border, no voxel need be read.
                        let blend = rounded::<Real, Out>(
                            edge.blend::<Real>(Real::new(0.0f32), Real::new(0.0f32)),
                        );
                        output[to] = if votes { fill } else { blend };
                    } else if votes {
                        output[to] = vote::<Stored, Out>(pool, words, &table, &at, &edge, fill);
                    } else if comptime!(mode.writes_floats) {
                        let value = blend::<Stored, Real>(pool, words, &table, &at);
                        output[to] =
                            rounded::<Real, Out>(edge.blend::<Real>(value, Real::new(0.0f32)));
                    }
                }
            }
        }
    }
}

/// The id that covers most of the voxel.
#[cube]
fn vote<Stored: Numeric, Out: Numeric>(
    pool: &[Stored],
    words: &[u32],
    table: &BrickTable,
    at: &Position,
    edge: &BorderFill,
    fill: Out,
) -> Out {
    let (voxels, fractions, rules) =
        (corners::<Stored>(pool, words, table, at), at.fractions(), &table.rules);
    let mut ids = Sequence::<Out>::new();
    let mut weights = Sequence::<f32>::new();
    #[unroll]
    for corner in 0..8usize {
        let mut id = rounded::<Stored, Out>(voxels[corner]);
        let mut weight = edge.coverage * corner_weight(&fractions, corner);
        if comptime!(rules.checks != Checks::None) {
            let may_read = at.may_read_corner(words, rules, corner);
            id = select(
                may_read,
                rules.convert::<Stored, Out>(words, voxels[corner]),
                rules.beyond::<Out>(words),
            );
            let counts = may_read || !rules.clamps(words) || at.is_beyond(words, rules);
            weight = select(counts, weight, 0.0f32);
        }
        ids.push(id);
        weights.push(weight);
    }
    ids.push(fill);
    weights.push(1.0 - edge.coverage);
    largest_coverage::<Out>(&ids, &weights)
}

//! The device's side of sampling lattices.

use cubecl::prelude::*;

use super::{
    Checks,
    lookup::{BrickTable, Mode, Position, blend, copy_row, nearest},
    tent_rows::{blend_row, runs_along},
    tiles::TileRows,
};
use crate::{math::rounding::rounded, walk::Walk};

// A tile's record, in 64-bit words. Positions are fixed-point, relative to the first brick of its
// page table, and so never negative; negative steps work by wrapping.
pub(super) const ORIGIN: usize = 0;
pub(super) const AXES: usize = 3;
pub(super) const SHAPE: usize = 12;
pub(super) const TABLE_START: usize = 15;
pub(super) const TABLE_STRIDES: usize = 16;
pub(super) const OUTPUT_START: usize = 18;
pub(super) const BLENDS: usize = 19;
pub(super) const RECORD_WORDS: usize = 20;

/// A row of the walk is a row of a tile. The record of a tile's validity lies before its page table.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn sample_tiles<Stored: Numeric, Out: Numeric, Real: Float>(
    pool: &[Stored],
    records: &[u64],
    pages: &[u32],
    output: &mut [Out],
    rows: TileRows,
    walk: Walk,
    #[comptime] mode: Mode,
    #[define(Stored, Out, Real)] _types: [ElemType; 3],
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let (slice, j) = rows.tile_height.div_mod(run.row);
        let (tile, k) = rows.tile_depth.div_mod(slice);
        let record = tile as usize * RECORD_WORDS;
        if k < records[record + SHAPE] as u32 && j < records[record + SHAPE + 1] as u32 {
            let end = run.end.min(records[record + SHAPE + 2] as u32);
            let first_entry = records[record + TABLE_START] as u32;
            let table = BrickTable::new(
                first_entry,
                records[record + TABLE_STRIDES] as u32,
                records[record + TABLE_STRIDES + 1] as u32,
                first_entry as usize - comptime!(mode.checks.words()),
                mode,
            );
            let step = Position::load(records, record + AXES + 6);
            let start = Position::load(records, record + ORIGIN)
                .moved(&Position::load(records, record + AXES), k)
                .moved(&Position::load(records, record + AXES + 3), j);
            let row =
                records[record + OUTPUT_START] as u32 + k * rows.slice_stride + j * rows.row_stride;

            let may_copy = walk.is_alone() && comptime!(mode.checks == Checks::None);
            if may_copy && records[record + BLENDS] == 0 && step.is_next_column() {
                let (from, to) = (start.moved(&step, run.first), row + run.first);
                copy_row::<Stored, Out>(pool, pages, &table, &from, output, to, row + end);
            } else if records[record + BLENDS] == 0 {
                for i in range_stepped(run.first, end, walk.lanes()) {
                    let voxel = nearest::<Stored, Out>(pool, pages, &table, &start.moved(&step, i));
                    output[(row + i) as usize] = voxel;
                }
            } else if comptime!(mode.writes_floats) {
                let mut first = run.first;
                if walk.is_alone() && comptime!(mode.checks.blends_within_box()) {
                    #[unroll]
                    for axis in 1..3usize {
                        if first < end
                            && table.rules.clamps(pages)
                            && runs_along(pages, &table, &step, axis)
                        {
                            let (from, to) = (start.moved(&step, first), row + first);
                            blend_row::<Stored, Out, Real>(
                                pool,
                                pages,
                                &table,
                                &from,
                                &step,
                                output,
                                to,
                                end - first,
                                axis,
                            );
                            first = end;
                        }
                    }
                }
                for i in range_stepped(first, end, walk.lanes()) {
                    let value = blend::<Stored, Real>(pool, pages, &table, &start.moved(&step, i));
                    output[(row + i) as usize] = rounded::<Real, Out>(value);
                }
            }
        }
    }
}

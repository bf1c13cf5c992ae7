//! The device's side of sampling.

use cubecl::prelude::*;

use super::{BrickShape, lattice::FRACTION_BITS};
use crate::walk::Walk;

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

const FRACTION_STEP: f32 = 1.0 / (1u64 << FRACTION_BITS) as f32;

/// The rows of the largest tile, and the strides of the output.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Layout {
    tile_depth: u32,
    tile_height: u32,
    slice_stride: u32,
    row_stride: u32,
}

/// A row of the walk is a row of a tile.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn sample_tiles<Stored: Numeric, Out: Numeric>(
    pool: &[Stored],
    records: &[u64],
    pages: &[u32],
    output: &mut [Out],
    layout: Layout,
    walk: Walk,
    #[comptime] brick: BrickShape,
    #[comptime] may_blend: bool,
    #[define(Stored, Out)] _types: [ElemType; 2],
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let slice = run.row / layout.tile_height;
        let j = run.row - slice * layout.tile_height;
        let k = slice % layout.tile_depth;
        let record = (slice / layout.tile_depth) as usize * RECORD_WORDS;

        if k < records[record + SHAPE] as u32 && j < records[record + SHAPE + 1] as u32 {
            let end = run.end.min(records[record + SHAPE + 2] as u32);
            let table = Table {
                start: records[record + TABLE_START] as u32,
                slice_stride: records[record + TABLE_STRIDES] as u32,
                row_stride: records[record + TABLE_STRIDES + 1] as u32,
                brick,
            };
            let step = Position::load(records, record + AXES + 6);
            let start = Position::load(records, record + ORIGIN)
                .moved(&Position::load(records, record + AXES), k)
                .moved(&Position::load(records, record + AXES + 3), j);
            let row = records[record + OUTPUT_START] as u32
                + k * layout.slice_stride
                + j * layout.row_stride;

            if records[record + BLENDS] == 0 {
                for i in range_stepped(run.first, end, walk.lanes()) {
                    let at = start.moved(&step, i);
                    let voxel = pool[table.locate(pages, floor(at.z), floor(at.y), floor(at.x))];
                    output[(row + i) as usize] = Out::cast_from(voxel);
                }
            } else if may_blend {
                for i in range_stepped(run.first, end, walk.lanes()) {
                    let value = trilinear::<Stored>(pool, pages, &table, &start.moved(&step, i));
                    output[(row + i) as usize] = Out::cast_from(value);
                }
            }
        }
    }
}

#[derive(CubeType)]
struct Position {
    z: u64,
    y: u64,
    x: u64,
}

#[cube]
impl Position {
    fn load(records: &[u64], at: usize) -> Position {
        Position { z: records[at], y: records[at + 1], x: records[at + 2] }
    }

    fn moved(&self, step: &Position, times: u32) -> Position {
        let times = times as u64;
        Position {
            z: self.z + step.z * times,
            y: self.y + step.y * times,
            x: self.x + step.x * times,
        }
    }
}

#[cube]
fn floor(position: u64) -> u32 {
    (position >> comptime!(FRACTION_BITS as u64)) as u32
}

/// Equal to `floor` on a voxel's centre, so that a neighbour of weight zero is never read.
#[cube]
fn ceil(position: u64) -> u32 {
    floor(position) + u32::cast_from(position as u32 != 0)
}

#[cube]
fn fraction(position: u64) -> f32 {
    (position as u32) as f32 * FRACTION_STEP
}

/// Where a tile's page table lies among all the tables.
#[derive(CubeType)]
struct Table {
    start: u32,
    slice_stride: u32,
    row_stride: u32,
    #[cube(comptime)]
    brick: BrickShape,
}

#[cube]
impl Table {
    /// The index in the pool of a voxel.
    fn locate(&self, pages: &[u32], z: u32, y: u32, x: u32) -> usize {
        let z_bits = comptime!(self.brick.log2[0]);
        let y_bits = comptime!(self.brick.log2[1]);
        let x_bits = comptime!(self.brick.log2[2]);
        let entry = self.start
            + (z >> z_bits) * self.slice_stride
            + (y >> y_bits) * self.row_stride
            + (x >> x_bits);
        let page = pages[entry as usize] as usize;
        let within = (low_bits(z, z_bits) << comptime!(y_bits + x_bits))
            | (low_bits(y, y_bits) << x_bits)
            | low_bits(x, x_bits);
        (page << comptime!((z_bits + y_bits + x_bits) as usize)) | within as usize
    }
}

#[cube]
fn low_bits(value: u32, #[comptime] bits: u32) -> u32 {
    value & comptime!((1u32 << bits) - 1)
}

#[cube]
fn trilinear<Stored: Numeric>(pool: &[Stored], pages: &[u32], table: &Table, at: &Position) -> f32 {
    let (z0, y0, x0) = (floor(at.z), floor(at.y), floor(at.x));
    let (z1, y1, x1) = (ceil(at.z), ceil(at.y), ceil(at.x));
    let z_bits = comptime!(table.brick.log2[0]);
    let y_bits = comptime!(table.brick.log2[1]);
    let x_bits = comptime!(table.brick.log2[2]);

    // Corner 4·dz + 2·dy + dx. Nine times in ten all eight share a brick, and one look-up serves.
    let mut corners = Array::<f32>::new(8usize);
    if ((z0 ^ z1) >> z_bits) | ((y0 ^ y1) >> y_bits) | ((x0 ^ x1) >> x_bits) == 0 {
        let first = table.locate(pages, z0, y0, x0);
        let (dz, dy, dx) = ((z1 - z0) << comptime!(y_bits + x_bits), (y1 - y0) << x_bits, x1 - x0);
        #[unroll]
        for corner in 0..8u32 {
            let offset = (corner >> 2) * dz + ((corner >> 1) & 1) * dy + (corner & 1) * dx;
            corners[corner as usize] = f32::cast_from(pool[first + offset as usize]);
        }
    } else {
        #[unroll]
        for corner in 0..8u32 {
            let z = select(corner & 4 == 0, z0, z1);
            let y = select(corner & 2 == 0, y0, y1);
            let x = select(corner & 1 == 0, x0, x1);
            corners[corner as usize] = f32::cast_from(pool[table.locate(pages, z, y, x)]);
        }
    }

    let (tz, ty, tx) = (fraction(at.z), fraction(at.y), fraction(at.x));
    let near = lerp(lerp(corners[0], corners[1], tx), lerp(corners[2], corners[3], tx), ty);
    let far = lerp(lerp(corners[4], corners[5], tx), lerp(corners[6], corners[7], tx), ty);
    lerp(near, far, tz)
}

#[cube]
fn lerp(from: f32, to: f32, weight: f32) -> f32 {
    fma(to - from, weight, from)
}

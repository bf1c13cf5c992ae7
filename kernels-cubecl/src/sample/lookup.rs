//! The value at a position, through a page table. Every sampling kernel shares this.

use cubecl::prelude::*;

use super::{BrickShape, lattice::FRACTION_BITS};

const FRACTION_STEP: f32 = 1.0 / (1u64 << FRACTION_BITS) as f32;

/// Fixed-point, and relative to the first brick of a page table.
#[derive(CubeType)]
pub(super) struct Position {
    pub z: u64,
    pub y: u64,
    pub x: u64,
}

#[cube]
impl Position {
    pub fn load(records: &[u64], at: usize) -> Position {
        Position { z: records[at], y: records[at + 1], x: records[at + 2] }
    }

    pub fn is_next_column(&self) -> bool {
        self.z == 0 && self.y == 0 && self.x == comptime!(1u64 << FRACTION_BITS)
    }

    pub fn moved(&self, step: &Position, times: u32) -> Position {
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
pub(super) struct Table {
    pub start: u32,
    pub slice_stride: u32,
    pub row_stride: u32,
    #[cube(comptime)]
    pub brick: BrickShape,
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

/// The host has added half a voxel, so the nearest voxel is the one at the floor.
#[cube]
pub(super) fn nearest<Stored: Numeric>(
    pool: &[Stored],
    pages: &[u32],
    table: &Table,
    at: &Position,
) -> Stored {
    pool[table.locate(pages, floor(at.z), floor(at.y), floor(at.x))]
}

/// Fills `output[start..end]` with the voxels from `at` on along x, a brick's row at a time.
#[cube]
pub(super) fn copy_row<Stored: Numeric, Out: Numeric>(
    pool: &[Stored],
    pages: &[u32],
    table: &Table,
    at: &Position,
    output: &mut [Out],
    start: u32,
    end: u32,
) {
    let x_bits = comptime!(table.brick.log2[2]);
    let piece = comptime!(1usize << x_bits.min(5));
    let mut to = start;
    while to < end {
        let x = floor(at.x) + (to - start);
        let from = table.locate(pages, floor(at.z), floor(at.y), x);
        let count = (piece as u32 - (x & (piece as u32 - 1))).min(end - to);
        if count as usize == piece {
            // All loads come before any store, so that they become vectors.
            let mut voxels = Array::<Stored>::new(piece);
            #[unroll]
            for i in 0..piece {
                voxels[i] = pool[from + i];
            }
            #[unroll]
            for i in 0..piece {
                output[to as usize + i] = Out::cast_from(voxels[i]);
            }
        } else {
            for i in 0..count as usize {
                output[to as usize + i] = Out::cast_from(pool[from + i]);
            }
        }
        to += count;
    }
}

#[cube]
pub(super) fn trilinear<Stored: Numeric>(
    pool: &[Stored],
    pages: &[u32],
    table: &Table,
    at: &Position,
) -> f32 {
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

//! The value at a position, through a page table. Every sampling kernel shares this.

use cubecl::prelude::*;

use super::{BrickShape, Checks, lattice::FRACTION_BITS, tent::tent, validity::Rules};
use crate::{
    math::{
        missing::{blend_present, is_present},
        rounding::rounded,
    },
    memory::{F32, F64},
};

const FRACTION_STEP: f32 = 1.0 / (1u64 << FRACTION_BITS) as f32;

/// A fixed-point position, relative to the first brick of a page table.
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

    /// The coordinate along the ZYX `axis`.
    pub fn along(&self, #[comptime] axis: usize) -> u64 {
        if comptime!(axis == 0) {
            self.z
        } else if comptime!(axis == 1) {
            self.y
        } else {
            self.x
        }
    }

    /// How far the position lies from its first corner towards the last, along z, y and x.
    pub fn fractions(&self) -> Sequence<f32> {
        let mut fractions = Sequence::<f32>::new();
        fractions.push(fraction(self.z));
        fractions.push(fraction(self.y));
        fractions.push(fraction(self.x));
        fractions
    }

    pub fn may_read_corner(&self, pages: &[u32], rules: &Rules, #[comptime] corner: usize) -> bool {
        let z = if comptime!(corner & 4 == 0) { floor(self.z) } else { ceil(self.z) };
        let y = if comptime!(corner & 2 == 0) { floor(self.y) } else { ceil(self.y) };
        let x = if comptime!(corner & 1 == 0) { floor(self.x) } else { ceil(self.x) };
        rules.allow(pages, z, y, x)
    }

    /// Whether a blend here has nothing to clamp to, as its nearest voxel may not be read.
    pub fn is_beyond(&self, pages: &[u32], rules: &Rules) -> bool {
        let at = self.rounding();
        rules.clamps(pages) && !rules.allow(pages, floor(at.z), floor(at.y), floor(at.x))
    }

    /// The position half a voxel further, whose floor is this one's nearest voxel.
    pub fn rounding(&self) -> Position {
        let half = comptime!(1u64 << (FRACTION_BITS - 1));
        Position { z: self.z + half, y: self.y + half, x: self.x + half }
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
pub(super) fn floor(position: u64) -> u32 {
    (position >> comptime!(FRACTION_BITS as u64)) as u32
}

/// The voxel at or after `position`. On a voxel's centre it equals `floor`, so that a neighbour of
/// weight zero is never read.
#[cube]
fn ceil(position: u64) -> u32 {
    floor(position) + u32::cast_from(position as u32 != 0)
}

#[cube]
pub(super) fn fraction(position: u64) -> f32 {
    (position as u32) as f32 * FRACTION_STEP
}

/// Where a tile's page table lies among all the tables.
#[derive(CubeType)]
pub(super) struct BrickTable {
    pub start: u32,
    pub slice_stride: u32,
    pub row_stride: u32,
    #[cube(comptime)]
    pub brick: BrickShape,
    pub rules: Rules,
}

/// What a launch's volumes and its output have in common. It specialises the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Mode {
    pub brick: BrickShape,
    pub checks: Checks,
    pub reads_floats: bool,
    /// Whether `f32` would round the stored numbers.
    pub reads_wide: bool,
    pub writes_floats: bool,
}

impl Mode {
    /// The mode, and the kernel's types: the stored one, the output's, and the one that blends are
    /// made in.
    pub fn new(
        brick: BrickShape,
        checks: Checks,
        stored: ElemType,
        output: ElemType,
    ) -> (Self, [ElemType; 3]) {
        let [reads_floats, writes_floats] =
            [stored, output].map(|it| matches!(it, ElemType::Float(_)));
        let real = if output == F64 { F64 } else { F32 };
        let reads_wide = stored.size() > if reads_floats { 4 } else { 2 };
        (Self { brick, checks, reads_floats, reads_wide, writes_floats }, [stored, output, real])
    }
}

#[cube]
impl BrickTable {
    /// `rules` is where the tile's validity has its record, if the launch has checks.
    pub fn new(
        start: u32,
        slice_stride: u32,
        row_stride: u32,
        rules: usize,
        #[comptime] mode: Mode,
    ) -> BrickTable {
        let rules = Rules {
            record: rules,
            checks: comptime!(mode.checks),
            reads_floats: comptime!(mode.reads_floats),
            reads_wide: comptime!(mode.reads_wide),
            writes_floats: comptime!(mode.writes_floats),
        };
        BrickTable { start, slice_stride, row_stride, brick: comptime!(mode.brick), rules }
    }

    /// The index in the pool of a voxel.
    pub fn locate(&self, pages: &[u32], z: u32, y: u32, x: u32) -> usize {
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

/// The value of the nearest voxel. The host has added half a voxel, so that is the one at the
/// floor.
#[cube]
pub(super) fn nearest<Stored: Numeric, Out: Numeric>(
    pool: &[Stored],
    pages: &[u32],
    table: &BrickTable,
    at: &Position,
) -> Out {
    let (z, y, x) = (floor(at.z), floor(at.y), floor(at.x));
    let (voxel, rules) = (pool[table.locate(pages, z, y, x)], &table.rules);
    if comptime!(rules.checks == Checks::None) {
        rounded::<Stored, Out>(voxel)
    } else {
        select(
            rules.allow(pages, z, y, x),
            rules.convert::<Stored, Out>(pages, voxel),
            rules.beyond::<Out>(pages),
        )
    }
}

/// Fills `output[start..end]` with the voxels from `at` on along x, a brick's row at a time.
#[cube]
pub(super) fn copy_row<Stored: Numeric, Out: Numeric>(
    pool: &[Stored],
    pages: &[u32],
    table: &BrickTable,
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
                output[to as usize + i] = rounded::<Stored, Out>(voxels[i]);
            }
        } else {
            for i in 0..count as usize {
                output[to as usize + i] = rounded::<Stored, Out>(pool[from + i]);
            }
        }
        to += count;
    }
}

/// The eight voxels around a position. Corner `4·dz + 2·dy + dx` is the one that far from the first.
#[cube]
pub(super) fn corners<Stored: Numeric>(
    pool: &[Stored],
    pages: &[u32],
    table: &BrickTable,
    at: &Position,
) -> Array<Stored> {
    let (z0, y0, x0) = (floor(at.z), floor(at.y), floor(at.x));
    let (z1, y1, x1) = (ceil(at.z), ceil(at.y), ceil(at.x));
    let z_bits = comptime!(table.brick.log2[0]);
    let y_bits = comptime!(table.brick.log2[1]);
    let x_bits = comptime!(table.brick.log2[2]);

    // Nine times in ten all eight share a brick, and one look-up serves.
    let mut corners = Array::<Stored>::new(8usize);
    if ((z0 ^ z1) >> z_bits) | ((y0 ^ y1) >> y_bits) | ((x0 ^ x1) >> x_bits) == 0 {
        let first = table.locate(pages, z0, y0, x0);
        let (dz, dy, dx) = ((z1 - z0) << comptime!(y_bits + x_bits), (y1 - y0) << x_bits, x1 - x0);
        #[unroll]
        for corner in 0..8u32 {
            let offset = (corner >> 2) * dz + ((corner >> 1) & 1) * dy + (corner & 1) * dx;
            corners[corner as usize] = pool[first + offset as usize];
        }
    } else {
        #[unroll]
        for corner in 0..8u32 {
            let z = select(corner & 4 == 0, z0, z1);
            let y = select(corner & 2 == 0, y0, y1);
            let x = select(corner & 1 == 0, x0, x1);
            corners[corner as usize] = pool[table.locate(pages, z, y, x)];
        }
    }
    corners
}

/// The blend at a position: under its tile's tent if that has one, and else trilinear.
#[cube]
pub(super) fn blend<Stored: Numeric, Real: Float>(
    pool: &[Stored],
    pages: &[u32],
    table: &BrickTable,
    at: &Position,
) -> Real {
    if comptime!(matches!(table.rules.checks, Checks::Box { has_tent: true, .. })) {
        tent::<Stored, Real>(pool, pages, table, at)
    } else {
        trilinear::<Stored, Real>(pool, pages, table, at)
    }
}

/// The trilinear blend at a position. Missing voxels are left out, and the blend is missing where
/// its nearest voxel is.
#[cube]
pub(super) fn trilinear<Stored: Numeric, Real: Float>(
    pool: &[Stored],
    pages: &[u32],
    table: &BrickTable,
    at: &Position,
) -> Real {
    let (voxels, rules) = (corners::<Stored>(pool, pages, table, at), &table.rules);
    let is_checked = comptime!(rules.checks != Checks::None);
    let mut values = Array::<Real>::new(8usize);
    #[unroll]
    for corner in 0..8usize {
        values[corner] = if is_checked {
            let beyond =
                select(rules.clamps(pages), Real::new(f32::NAN), rules.beyond::<Real>(pages));
            let value = rules.convert::<Stored, Real>(pages, voxels[corner]);
            select(at.may_read_corner(pages, rules, corner), value, beyond)
        } else {
            Real::cast_from(voxels[corner])
        };
    }

    let fractions = at.fractions();
    let mut rows = Sequence::<Real>::new();
    #[unroll]
    for row in 0..4usize {
        rows.push(lerp::<Real>(
            values[comptime!(2 * row)],
            values[comptime!(2 * row + 1)],
            fractions[2usize],
        ));
    }
    let near = lerp::<Real>(rows[0usize], rows[1usize], fractions[1usize]);
    let far = lerp::<Real>(rows[2usize], rows[3usize], fractions[1usize]);
    let mut value = lerp::<Real>(near, far, fractions[0usize]);
    if comptime!(is_checked || rules.reads_floats) && !is_present::<Real>(value) {
        value = blend_present::<Real>(&values, &fractions);
        if is_checked {
            value = select(at.is_beyond(pages, rules), rules.beyond::<Real>(pages), value);
        }
    }
    value
}

#[cube]
fn lerp<Real: Float>(from: Real, to: Real, weight: f32) -> Real {
    fma(to - from, Real::cast_from(weight), from)
}

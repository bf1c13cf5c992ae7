//! The blend for positions that lie further apart than voxels do. It is linear interpolation with a
//! wider tent, as in Pillow's antialiased bilinear filter.

use cubecl::prelude::*;

use super::lookup::{BrickTable, Position, floor, fraction, nearest};
use crate::math::missing::is_present;

/// The voxels along one axis that lie under a tent and may be read.
#[derive(CubeType)]
pub(super) struct Taps {
    pub first: u32,
    pub end: u32,
    /// How far the first voxel lies from the tent's middle, which is mostly negative.
    offset: f32,
    radius: f32,
}

#[cube]
impl Taps {
    pub fn new(words: &[u32], table: &BrickTable, position: u64, #[comptime] axis: usize) -> Taps {
        let (radius, voxel) = (table.rules.radius(words, axis), i32::reinterpret(floor(position)));
        let fraction = fraction(position);
        let (least, most) = table.rules.bounds(words, axis);
        let first = (voxel + (fraction - radius).floor() as i32 + 1).max(least);
        let last = (voxel + (fraction + radius).ceil() as i32 - 1).min(most);
        Taps {
            first: u32::reinterpret(first),
            end: u32::reinterpret((last + 1).max(first)),
            offset: (first - voxel) as f32 - fraction,
            radius,
        }
    }

    /// The tent's height at `voxel`. The caller divides by the sum of the weights.
    pub fn weight(&self, voxel: u32) -> f32 {
        (self.radius - (self.offset + (voxel - self.first) as f32).abs()).max(0.0)
    }
}

/// The weighted mean of the voxels under the tent around a position. Those that are missing or may
/// not be read are left out, and the mean is missing where its nearest voxel is.
#[cube]
pub(super) fn tent<Stored: Numeric, Real: Float>(
    pool: &[Stored],
    words: &[u32],
    table: &BrickTable,
    at: &Position,
) -> Real {
    let (rules, middle) = (&table.rules, at.rounding());
    // Measured from one of the values, the mean of equal values is exactly theirs.
    let mut value = nearest::<Stored, Real>(pool, words, table, &middle);
    let may_read = rules.allow(words, floor(middle.z), floor(middle.y), floor(middle.x));
    if may_read && is_present::<Real>(value) {
        let slices = Taps::new(words, table, at.z, 0usize);
        let rows = Taps::new(words, table, at.y, 1usize);
        let columns = Taps::new(words, table, at.x, 2usize);
        let mut sum = Real::new(0.0f32);
        let mut total = Real::new(0.0f32);
        for z in slices.first..slices.end {
            for y in rows.first..rows.end {
                // A row has sums of its own, since a wide tent would add tiny terms to large ones.
                let mut row_sum = Real::new(0.0f32);
                let mut row_total = Real::new(0.0f32);
                for x in columns.first..columns.end {
                    let tap =
                        rules.convert::<Stored, Real>(words, pool[table.locate(words, z, y, x)]);
                    let counts = is_present::<Real>(tap) && rules.is_in_slabs(words, z, y, x);
                    let weight = Real::cast_from(select(counts, columns.weight(x), 0.0f32));
                    row_sum += weight * (select(counts, tap, value) - value);
                    row_total += weight;
                }
                let weight = Real::cast_from(slices.weight(z) * rows.weight(y));
                sum += weight * row_sum;
                total += weight * row_total;
            }
        }
        value += sum / total;
    }
    value
}

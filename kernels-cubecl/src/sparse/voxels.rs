//! From a list of a value for each active voxel back to positions.

use cubecl::{ir::IntKind, prelude::*};

use super::{
    SparseGrid,
    leaves::{BIAS, LEAF_WORDS, Leaves, biased, key_at},
};
use crate::{
    DeviceArray, Error, Result, clear,
    math::bits::pop_lowest,
    walk::{items, spread},
};

impl SparseGrid {
    /// The ZYX coordinates of the active voxels, as `[1, 1, 1, active, 3]` of `i32`.
    ///
    /// # Errors
    ///
    /// If the list would have more than 2^31 elements, or does not fit the device.
    pub fn coordinates(&self) -> Result<DeviceArray> {
        let (client, shape) = (self.client(), [1, 1, 1, self.active, 3]);
        let coordinates = DeviceArray::empty(client, ElemType::Int(IntKind::I32), shape)?;
        let (cubes, units) = spread(client, self.masks.len());
        // SAFETY: each active voxel has three coordinates.
        unsafe { locate::launch_unchecked(client, cubes, units, self.arg(), coordinates.arg()) }
        Ok(coordinates)
    }

    /// A dense box of ZYX `lengths` at `origin`, with `values` at the active voxels and 0 elsewhere.
    ///
    /// # Errors
    ///
    /// If there is not one value for each active voxel, or the box is out of the grid's range.
    pub fn paint(
        &self,
        values: &DeviceArray,
        origin: [i32; 3],
        lengths: [usize; 3],
    ) -> Result<DeviceArray> {
        values.expect_on("painting", self.client())?;
        if values.len() != self.active {
            return Err(Error::Mismatch(format!("{values:?} is not {} values", self.active)));
        }
        let (client, [depth, height, width]) = (self.client(), lengths);
        let dense = DeviceArray::empty(client, values.element(), [1, 1, depth, height, width])?;
        if dense.is_empty() {
            return Ok(dense);
        }
        let first = biased(origin.map(i64::from))?;
        let last =
            biased([0, 1, 2].map(|axis| i64::from(origin[axis]) + lengths[axis] as i64 - 1))?;
        let spans = [0, 1, 2].map(|axis| {
            let leaves = last[axis] / 8 - first[axis] / 8 + 1;
            (BoxSpanLaunch::new(first[axis], lengths[axis] as u32, leaves), leaves as usize)
        });
        let (cubes, units) = spread(client, spans.iter().map(|(_, leaves)| leaves).product());
        let [z, y, x] = spans.map(|(span, _)| span);
        clear(&dense);
        // SAFETY: each active voxel has a value, and only those within the box are written.
        unsafe {
            let (element, values) = (values.element(), values.arg());
            paint::launch_unchecked(
                client,
                cubes,
                units,
                self.arg(),
                values,
                dense.arg(),
                z,
                y,
                x,
                element,
            );
        }
        Ok(dense)
    }
}

#[cube(launch_unchecked)]
fn locate(leaves: &Leaves, coordinates: &mut [i32]) {
    for number in items(leaves.len * LEAF_WORDS) {
        let (leaf, word) = (number / LEAF_WORDS, number % LEAF_WORDS);
        let mut pending = leaves.word(leaf, word);
        while pending != 0 {
            let bit = 32 * word + pop_lowest(&mut pending);
            let (at, (z, y, x)) =
                (3 * leaves.index(leaf, bit) as usize, leaves.position(leaf, bit));
            coordinates[at] = i32::reinterpret(z - BIAS);
            coordinates[at + 1] = i32::reinterpret(y - BIAS);
            coordinates[at + 2] = i32::reinterpret(x - BIAS);
        }
    }
}

/// A box along one axis.
#[derive(CubeType, CubeLaunch)]
struct BoxSpan {
    first: u32,
    len: u32,
    leaves: u32,
}

#[cube(launch_unchecked)]
fn paint<T: Numeric>(
    leaves: &Leaves,
    values: &[T],
    dense: &mut [T],
    zs: BoxSpan,
    ys: BoxSpan,
    xs: BoxSpan,
    #[define(T)] _element: ElemType,
) {
    for number in items(zs.leaves * ys.leaves * xs.leaves) {
        let row = number / xs.leaves;
        let (z, y) = (zs.first / 8 + row / ys.leaves, ys.first / 8 + row % ys.leaves);
        let leaf = leaves.find(key_at(z, y, xs.first / 8 + number % xs.leaves));
        for word in 0..select(leaf < leaves.len, LEAF_WORDS, 0) {
            let mut pending = leaves.word(leaf, word);
            while pending != 0 {
                let bit = 32 * word + pop_lowest(&mut pending);
                let (z, y, x) = leaves.position(leaf, bit);
                // Before the box, these wrap around.
                let (z, y, x) = (z - zs.first, y - ys.first, x - xs.first);
                if z < zs.len && y < ys.len && x < xs.len {
                    let at = (z * ys.len + y) * xs.len + x;
                    dense[at as usize] = values[leaves.index(leaf, bit) as usize];
                }
            }
        }
    }
}

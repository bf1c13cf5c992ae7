use std::array::from_fn;

use itertools::iproduct;

use super::Placement;

/// An axis-aligned box in CZYX order. It may reach outside an array.
///
/// An axis that an array lacks has origin 0 and length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The index of the first voxel.
    pub origin: [i64; 4],
    /// The length of each axis.
    pub shape: [usize; 4],
}

impl Block {
    /// The box of `shape` voxels that starts at `origin`.
    pub const fn new(origin: [i64; 4], shape: [usize; 4]) -> Self {
        Self { origin, shape }
    }

    /// The number of voxels, saturating at `usize::MAX`.
    pub fn voxels(&self) -> usize {
        self.shape.iter().fold(1, |count, &length| count.saturating_mul(length))
    }

    /// The map from this block's ZYX indices to those of its array.
    pub fn frame(&self) -> Placement {
        Placement::upright([1.0; 3], from_fn(|axis| self.origin[axis + 1] as f64))
    }

    fn end(&self, axis: usize) -> i64 {
        self.origin[axis].saturating_add_unsigned(self.shape[axis] as u64)
    }

    /// The voxels that this block shares with `other`, if there are any.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let origin: [i64; 4] = from_fn(|axis| self.origin[axis].max(other.origin[axis]));
        let end: [i64; 4] = from_fn(|axis| self.end(axis).min(other.end(axis)));
        let overlaps = (0..4).all(|axis| origin[axis] < end[axis]);
        overlaps.then(|| Self::new(origin, from_fn(|axis| (end[axis] - origin[axis]) as usize)))
    }

    /// The smallest block that holds both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        let origin: [i64; 4] = from_fn(|axis| self.origin[axis].min(other.origin[axis]));
        let length = |axis| (self.end(axis).max(other.end(axis)) - origin[axis]) as usize;
        Self::new(origin, from_fn(length))
    }

    /// The cell at `index` of a grid that starts at the origin.
    pub(crate) fn cell(index: [u64; 4], shape: [usize; 4]) -> Self {
        Self::new(from_fn(|axis| index[axis] as i64 * shape[axis] as i64), shape)
    }

    /// The grid cells that this block touches. It must be empty, or at or past the origin.
    pub(crate) fn cells(&self, shape: [usize; 4]) -> impl Iterator<Item = [u64; 4]> + use<> {
        let is_empty = self.shape.contains(&0);
        let [c, z, y, x] = from_fn(|axis| {
            let cell = |voxel: i64| voxel as u64 / shape[axis] as u64;
            if is_empty { 0..0 } else { cell(self.origin[axis])..cell(self.end(axis) - 1) + 1 }
        });
        iproduct!(c, z, y, x).map(Into::into)
    }

    /// Cuts the block into pieces of at most `shape`, in C order.
    pub fn split(self, shape: [usize; 4]) -> impl Iterator<Item = Self> {
        let [c, z, y, x] = from_fn(|axis| (0..self.shape[axis]).step_by(shape[axis].max(1)));
        iproduct!(c, z, y, x).map(move |offset| {
            let offset: [usize; 4] = offset.into();
            Self::new(
                from_fn(|axis| self.origin[axis].saturating_add_unsigned(offset[axis] as u64)),
                from_fn(|axis| shape[axis].clamp(1, self.shape[axis] - offset[axis])),
            )
        })
    }

    /// The index of the voxel at `position`, which must lie in this block, in a buffer that holds the block with `strides`.
    pub fn index_of(&self, position: [i64; 4], strides: [usize; 4]) -> usize {
        (0..4).map(|axis| (position[axis] - self.origin[axis]) as usize * strides[axis]).sum()
    }

    /// Copies the voxels that this block shares with `target` from `voxels` to `out`. Each buffer
    /// holds its block in C order, in voxels of `size` bytes.
    ///
    /// # Panics
    ///
    /// If a buffer is shorter than its block.
    pub fn copy_into(&self, voxels: &[u8], target: &Self, out: &mut [u8], size: usize) {
        let Some(shared) = self.intersect(target) else { return };
        let (from, to, row_bytes) = (self.strides(), target.strides(), shared.shape[3] * size);
        for row in shared.rows() {
            out[target.index_of(row, to) * size..][..row_bytes]
                .copy_from_slice(&voxels[self.index_of(row, from) * size..][..row_bytes]);
        }
    }

    /// The strides of this block in C order, in voxels.
    pub fn strides(&self) -> [usize; 4] {
        from_fn(|axis| self.shape[axis + 1..].iter().product())
    }

    /// The position of the first voxel of every row along x.
    pub(crate) fn rows(&self) -> impl Iterator<Item = [i64; 4]> + use<> {
        let [c, z, y] = from_fn(|axis| self.origin[axis]..self.end(axis));
        let x = self.origin[3];
        iproduct!(c, z, y).map(move |(c, z, y)| [c, z, y, x])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_that_only_touch_do_not_intersect() {
        let block = Block::new([0, -2, 0, 0], [1, 4, 4, 4]);
        assert_eq!(block.intersect(&Block::new([0, 2, 0, 0], [1, 4, 4, 4])), None);
        assert_eq!(
            block.intersect(&Block::new([0, 1, 3, -9], [1, 4, 4, 10])),
            Some(Block::new([0, 1, 3, 0], [1, 1, 1, 1]))
        );
    }

    #[test]
    fn an_empty_block_touches_no_cell() {
        let cells = |shape| Vec::from_iter(Block::new([0, 3, 0, 0], shape).cells([1, 4, 4, 4]));
        assert_eq!(cells([1, 2, 4, 4]), [[0, 0, 0, 0], [0, 1, 0, 0]]);
        assert_eq!([[1, 0, 4, 4], [1, 2, 0, 4]].map(|shape| cells(shape).len()), [0, 0]);
    }

    #[test]
    fn the_last_piece_of_a_split_is_the_remainder() {
        let pieces: Vec<_> = Block::new([0, -1, 0, 0], [1, 5, 2, 2]).split([1, 3, 9, 9]).collect();
        let expected =
            [Block::new([0, -1, 0, 0], [1, 3, 2, 2]), Block::new([0, 2, 0, 0], [1, 2, 2, 2])];
        assert_eq!(pieces, expected);
    }
}

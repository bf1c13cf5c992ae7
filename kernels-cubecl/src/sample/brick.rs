/// The size in bytes of every brick, whatever its type, so that one pool serves all volumes.
pub const PAGE_BYTES: usize = 32 << 10;

/// The ZYX shape of a brick: powers of two that together fill a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BrickShape {
    pub(super) log2: [u32; 3],
}

impl BrickShape {
    /// The most nearly cubic brick of voxels of `voxel_size` bytes, or if it `is_flat` the most
    /// nearly square one.
    ///
    /// # Panics
    ///
    /// If `voxel_size` is 0, or more than a page.
    pub const fn new(voxel_size: usize, is_flat: bool) -> Self {
        let bits = (PAGE_BYTES / voxel_size).ilog2();
        let z = if is_flat { 0 } else { bits / 3 };
        let y = (bits - z) / 2;
        Self { log2: [z, y, bits - z - y] }
    }

    pub(super) fn voxels(self) -> usize {
        self.lengths().iter().product()
    }

    /// The number of voxels along each axis.
    pub fn lengths(self) -> [usize; 3] {
        self.log2.map(|bits| 1 << bits)
    }
}

/// A box in the grid of bricks, which extends past a volume on every side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrickRange {
    /// The ZYX index of the first brick.
    pub first: [i64; 3],
    /// The number of bricks along each axis.
    pub count: [usize; 3],
}

impl BrickRange {
    /// The bricks that hold the box from the `first` voxel to the `last`.
    pub fn around(brick: BrickShape, [first, last]: [[i64; 3]; 2]) -> Self {
        let [first, last] =
            [first, last].map(|voxel| [0, 1, 2].map(|dim| voxel[dim] >> brick.log2[dim]));
        Self { first, count: [0, 1, 2].map(|dim| (last[dim] - first[dim] + 1).max(0) as usize) }
    }

    /// The first voxel of the first brick.
    pub fn origin(&self, brick: BrickShape) -> [i64; 3] {
        [0, 1, 2].map(|dim| self.first[dim] << brick.log2[dim])
    }

    /// The number of bricks, saturating at `usize::MAX`.
    pub fn bricks(&self) -> usize {
        self.count.iter().fold(1, |bricks, &count| bricks.saturating_mul(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bricks_are_compact_and_longest_along_x() {
        let shapes = |is_flat| [1, 2, 4, 8].map(|size| BrickShape::new(size, is_flat).lengths());
        assert_eq!(shapes(false), [[32, 32, 32], [16, 32, 32], [16, 16, 32], [16, 16, 16]]);
        assert_eq!(shapes(true), [[1, 128, 256], [1, 128, 128], [1, 64, 128], [1, 64, 64]]);
    }
}

//! The bricks of a volume, each of which fills one page of the cache.

use voxfeed_io::{Block, Volume};
use voxfeed_kernels::sample::BrickShape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct BrickKey {
    pub volume: u64,
    pub channel: u32,
    /// The brick's ZYX index in the volume's grid of bricks.
    pub index: [u32; 3],
}

impl BrickKey {
    /// A brick beyond the end of any volume, which therefore loads as fill values.
    pub const fn fill(volume: u64) -> Self {
        Self { volume, channel: 0, index: [u32::MAX; 3] }
    }

    /// The key of the cube of 4³ bricks that has this one, and this one's number there.
    pub fn in_cube(&self) -> (Self, usize) {
        let [z, y, x] = self.index.map(|index| index as usize % 4);
        (Self { index: self.index.map(|index| index / 4), ..*self }, 16 * z + 4 * y + x)
    }
}

pub(super) fn brick_shape(volume: &Volume) -> BrickShape {
    BrickShape::new(volume.info().data_type.size(), is_flat(volume))
}

/// The CZYX lengths of a brick of `volume`.
pub(super) fn brick_lengths(volume: &Volume) -> [usize; 4] {
    let [depth, height, width] = brick_shape(volume).lengths();
    [1, depth, height, width]
}

/// The CZYX number of bricks of these `lengths` that cover an `array`.
pub(super) fn brick_grid(array: [usize; 4], lengths: [usize; 4]) -> [usize; 4] {
    std::array::from_fn(|axis| array[axis].div_ceil(lengths[axis]))
}

pub(super) fn block_of(volume: &Volume, key: &BrickKey) -> Block {
    let [depth, height, width] = brick_shape(volume).lengths();
    let [z, y, x] = key.index.map(i64::from);
    Block::new(
        [key.channel.into(), z * depth as i64, y * height as i64, x * width as i64],
        [1, depth, height, width],
    )
}

/// Whether the volume has a single slice, and so has bricks of one slice.
pub(super) fn is_flat(volume: &Volume) -> bool {
    volume.info().shape[1] == 1
}

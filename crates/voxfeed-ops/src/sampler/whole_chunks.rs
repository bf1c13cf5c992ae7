//! The bricks that come for free with a decoded chunk.
//!
//! A crop uses about an eighth of the chunks that it touches. If the cache can hold all volumes, it
//! takes the other bricks too. Each chunk is then decoded once, and the host need not keep it.

use std::array::from_fn;

use itertools::iproduct;
use voxfeed_io::{ArrayInfo, Volume};

use super::{
    brick::{BrickKey, brick_grid, brick_lengths},
    upload::BUFFER_PAGES,
};

/// Cuts a volume's bricks into the smallest groups that share no chunk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BrickGroups {
    /// The CZYX number of bricks in a group.
    shape: [usize; 4],
    /// The CZYX number of bricks in the volume.
    grid: [usize; 4],
}

impl BrickGroups {
    /// The groups of `volume`, if it is worth loading by groups.
    ///
    /// A remote chunk stays on the host in any case, since a second fetch costs too much.
    pub fn of(volume: &Volume) -> Option<Self> {
        let ArrayInfo { shape, chunk_shape, .. } = *volume.info();
        let groups = Self::new(shape, chunk_shape, brick_lengths(volume));
        groups.filter(|_| volume.is_compressed() && !volume.is_remote())
    }

    /// `None` unless chunks and bricks nest, and one upload takes a group.
    fn new(array: [usize; 4], chunk: [usize; 4], brick: [usize; 4]) -> Option<Self> {
        let grid = brick_grid(array, brick);
        let mut shape = [1; 4];
        for (axis, bricks) in shape.iter_mut().enumerate() {
            if chunk[axis] >= array[axis] {
                *bricks = grid[axis];
            } else if chunk[axis].is_multiple_of(brick[axis]) {
                *bricks = chunk[axis] / brick[axis];
            } else if !brick[axis].is_multiple_of(chunk[axis]) {
                return None;
            }
        }
        let bricks = shape.into_iter().fold(1, usize::saturating_mul);
        (1..=BUFFER_PAGES).contains(&bricks).then_some(Self { shape, grid })
    }

    /// The first brick of the group that has `brick`. `None` for the brick of fill values.
    pub fn first_of(&self, brick: BrickKey) -> Option<BrickKey> {
        let round_down = |index: u32, axis: usize| index - index % self.shape[axis] as u32;
        (brick != BrickKey::fill(brick.volume)).then(|| BrickKey {
            channel: round_down(brick.channel, 0),
            index: from_fn(|axis| round_down(brick.index[axis], axis + 1)),
            ..brick
        })
    }

    /// The bricks of the group that starts with `first`.
    pub fn members(&self, first: BrickKey) -> impl Iterator<Item = BrickKey> + use<> {
        let [z, y, x] = first.index;
        let [channels, slices, rows, columns] = from_fn(|axis| {
            let start = [first.channel, z, y, x][axis];
            start..(start + self.shape[axis] as u32).min(self.grid[axis] as u32)
        });
        iproduct!(channels, slices, rows, columns).map(move |(channel, z, y, x)| BrickKey {
            channel,
            index: [z, y, x],
            ..first
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BRICK: [usize; 4] = [1, 32, 32, 32];

    #[test]
    fn groups_exist_where_chunks_and_bricks_nest() {
        let shape = |chunk| Some(BrickGroups::new([3, 500, 500, 70], chunk, BRICK)?.shape);
        assert_eq!(shape([1, 128, 128, 128]), Some([1, 4, 4, 3]));
        assert_eq!(shape([3, 1, 64, 16]), Some([3, 1, 2, 1]));
        assert_eq!(shape([1, 100, 64, 64]), None);
        assert_eq!(shape([3, 128, 128, 128]), None);
    }

    #[test]
    fn a_group_ends_with_the_volume() {
        let groups = BrickGroups::new([1, 32, 32, 150], [1, 32, 32, 96], BRICK).unwrap();
        let brick = |x| BrickKey { volume: 7, channel: 0, index: [0, 0, x] };
        let first = groups.first_of(brick(4)).unwrap();
        assert_eq!(Vec::from_iter(groups.members(first)), [brick(3), brick(4)]);
        assert_eq!(groups.first_of(BrickKey::fill(7)), None);
    }
}

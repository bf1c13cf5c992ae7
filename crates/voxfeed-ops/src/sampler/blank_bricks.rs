//! Which bricks were found to hold only fill values, as most of a label's do.

use rustc_hash::FxHashMap;

use super::brick::BrickKey;

/// That is 4 MiB, for up to 128 GiB of bricks.
const MAX_GROUPS: usize = 1 << 16;

/// A bit for each brick, in groups of 4³.
#[derive(Default)]
pub(super) struct BlankBricks(FxHashMap<BrickKey, u64>);

impl BlankBricks {
    pub fn contains(&self, brick: &BrickKey) -> bool {
        let (group, bit) = locate(brick);
        self.0.get(&group).is_some_and(|bits| bits & bit != 0)
    }

    /// When there is no room, all others are forgotten. They are then read and found blank again.
    pub fn insert(&mut self, brick: &BrickKey) {
        if self.0.len() >= MAX_GROUPS {
            self.0.clear();
        }
        let (group, bit) = locate(brick);
        *self.0.entry(group).or_default() |= bit;
    }
}

fn locate(brick: &BrickKey) -> (BrickKey, u64) {
    let [z, y, x] = brick.index.map(|index| index % 4);
    (BrickKey { index: brick.index.map(|index| index / 4), ..*brick }, 1 << (16 * z + 4 * y + x))
}

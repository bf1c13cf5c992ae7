//! Which bricks were found to hold only fill values, as most of a label's do.

use rustc_hash::FxHashMap;

use super::brick::BrickKey;

/// That is 4 MiB, for up to 128 GiB of bricks.
const MAX_CUBES: usize = 1 << 16;

/// A bit for each brick, in cubes of 4³.
#[derive(Default)]
pub(super) struct BlankBricks(FxHashMap<BrickKey, u64>);

impl BlankBricks {
    pub fn contains(&self, brick: &BrickKey) -> bool {
        let (cube, number) = brick.in_cube();
        self.0.get(&cube).is_some_and(|bits| bits >> number & 1 == 1)
    }

    /// When there is no room, all others are forgotten. They are then read and found blank again.
    pub fn insert(&mut self, brick: &BrickKey) {
        if self.0.len() >= MAX_CUBES {
            self.0.clear();
        }
        let (cube, number) = brick.in_cube();
        *self.0.entry(cube).or_default() |= 1 << number;
    }
}

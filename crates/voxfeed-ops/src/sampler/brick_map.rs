//! The page of each brick in the cache.
//!
//! Neighbouring bricks are looked up together, so they share an entry. A map with an entry for each
//! brick would miss the processor's caches at nearly every look-up.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::brick::BrickKey;

#[derive(Default)]
pub(super) struct BrickMap(FxHashMap<BrickKey, Box<Neighbours>>);

struct Neighbours {
    /// A bit for each brick that has a page.
    present: u64,
    pages: [u32; 64],
}

impl BrickMap {
    pub fn get(&self, brick: &BrickKey) -> Option<u32> {
        let (cube, number) = brick.in_cube();
        self.0.get(&cube).filter(|it| it.present >> number & 1 == 1).map(|it| it.pages[number])
    }

    pub fn insert(&mut self, brick: &BrickKey, page: u32) {
        let (cube, number) = brick.in_cube();
        let none = || Box::new(Neighbours { present: 0, pages: [0; 64] });
        let neighbours = self.0.entry(cube).or_insert_with(none);
        neighbours.present |= 1 << number;
        neighbours.pages[number] = page;
    }

    pub fn remove(&mut self, brick: &BrickKey) {
        let (cube, number) = brick.in_cube();
        if let Entry::Occupied(mut neighbours) = self.0.entry(cube) {
            neighbours.get_mut().present &= !(1 << number);
            if neighbours.get().present == 0 {
                neighbours.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_keep_their_own_pages_and_leave_nothing_behind() {
        let bricks = [[0, 0, 0], [0, 0, 3], [3, 3, 3], [0, 4, 0], [u32::MAX; 3]]
            .map(|index| BrickKey { volume: 1, channel: 2, index });
        let mut map = BrickMap::default();
        bricks.iter().zip(0..).for_each(|(brick, page)| map.insert(brick, page));
        map.remove(&bricks[1]);
        assert_eq!(bricks.map(|it| map.get(&it)), [Some(0), None, Some(2), Some(3), Some(4)]);
        bricks.iter().for_each(|brick| map.remove(brick));
        assert!(map.0.is_empty());
    }
}

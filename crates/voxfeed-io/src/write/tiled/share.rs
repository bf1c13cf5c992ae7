//! Which shards each of several processes makes.

use std::array::from_fn;

/// Neighbouring shards share their halos and their tiles, so a rank takes up to so many along each axis.
const MAX_GROUP: u64 = 4;
/// Groups are made smaller until each rank has so many, which evens out the work.
const GROUPS_PER_RANK: u64 = 4;

/// The places of one rank. Groups of neighbouring places are dealt out to the ranks in turn.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    rank: u64,
    world: u64,
    /// The places along each axis: of the array, and of a group.
    counts: [u64; 3],
    group: [u64; 3],
}

impl Share {
    pub fn new(counts: [u64; 3], rank: u32, world: u32) -> Self {
        let group = counts.map(|count| count.next_power_of_two().min(MAX_GROUP));
        let mut share = Self { rank: rank.into(), world: world.max(1).into(), counts, group };
        while share.group != [1; 3]
            && share.groups().iter().product::<u64>() < GROUPS_PER_RANK * share.world
        {
            let longest = (0..3).rev().max_by_key(|&axis| share.group[axis]).unwrap_or_default();
            share.group[longest] /= 2;
        }
        share
    }

    fn groups(&self) -> [u64; 3] {
        from_fn(|axis| self.counts[axis].div_ceil(self.group[axis]))
    }

    /// Whether this rank takes part at all. The first always does.
    pub fn takes_part(&self) -> bool {
        self.rank < self.groups().iter().product::<u64>().max(1)
    }

    pub fn has(&self, place: [u64; 3]) -> bool {
        let ([_, rows, columns], [z, y, x]) =
            (self.groups(), from_fn(|axis| place[axis] / self.group[axis]));
        ((z * rows + y) * columns + x) % self.world == self.rank
    }

    /// The number of this rank's places.
    pub fn len(&self) -> u64 {
        let [layers, rows, columns] = self.groups();
        let size = |number: u64| {
            let index = [number / columns / rows, number / columns % rows, number % columns];
            let side = |axis: usize| {
                self.group[axis].min(self.counts[axis] - index[axis] * self.group[axis])
            };
            (0..3).map(side).product::<u64>()
        };
        (self.rank..layers * rows * columns).step_by(self.world as usize).map(size).sum()
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    #[test]
    fn each_place_has_one_rank_and_each_rank_knows_how_many_it_has() {
        for (counts @ [z, y, x], world) in iproduct!([[1, 1, 1], [1, 3, 2], [9, 5, 13]], [1, 2, 7])
        {
            let shares = Vec::from_iter((0..world).map(|rank| Share::new(counts, rank, world)));
            let places = || iproduct!(0..z, 0..y, 0..x).map(<[u64; 3]>::from);
            assert!(places().all(|place| shares.iter().filter(|it| it.has(place)).count() == 1));
            for share in shares {
                assert_eq!(share.len(), places().filter(|&place| share.has(place)).count() as u64);
                assert_eq!(share.takes_part(), share.len() > 0);
                assert!(share.takes_part() || z * y * x < world.into());
            }
        }
    }
}

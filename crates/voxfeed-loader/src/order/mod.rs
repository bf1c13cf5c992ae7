//! Which sample comes at each position of an epoch, with which seed, and on which rank.

mod launch;
mod schedule;
mod shard;
mod slice;
mod slurm;

pub use launch::Launch;
pub(crate) use launch::stated_ranks_on_machine;
pub(crate) use schedule::Schedule;
pub use schedule::Tail;
pub use shard::Shard;
pub(crate) use slice::{Portion, Slice};
use voxfeed_ops::Seed;

const FEISTEL_ROUNDS: u64 = 8;

/// An epoch's order, as a pure function of the seed and the epoch: it holds no table and no
/// generator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Order {
    len: u64,
    epoch: u64,
    seed: Seed,
    shuffle: bool,
}

impl Order {
    pub fn new(len: u64, seed: u64, epoch: u64, shuffle: bool) -> Self {
        Self { len, epoch, seed: Seed::new(seed).child(epoch), shuffle }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The index of the sample at `position`. Past the end, the order starts again.
    pub fn index(&self, position: u64) -> u64 {
        let position = position % self.len;
        if self.shuffle { permute(position, self.len, self.seed.child(1)) } else { position }
    }

    /// The seed that the dataset draws from for sample `index`.
    pub fn dataset_seed(&self, index: u64) -> Seed {
        self.seed.child(0).child(index).child(0)
    }

    /// The seed that the pipeline draws from for sample `index`.
    pub fn pipeline_seed(&self, index: u64) -> Seed {
        self.seed.child(0).child(index).child(1)
    }

    /// A seed that belongs to no one sample.
    pub fn shared_seed(&self, key: u64) -> Seed {
        self.seed.child(2).child(key)
    }
}

/// Where `index` goes in the permutation of `0..len` that `key` picks.
pub(crate) fn permute(mut index: u64, len: u64, key: Seed) -> u64 {
    // Permute the next power of four, and go round again while outside the length.
    let half_bits = (u64::BITS - (len - 1).leading_zeros()).div_ceil(2);
    let mask = (1 << half_bits) - 1;
    loop {
        let (mut left, mut right) = (index >> half_bits, index & mask);
        for round in 0..FEISTEL_ROUNDS {
            (left, right) = (right, left ^ (key.child(round).child(right).bits() & mask));
        }
        index = left << half_bits | right;
        if index < len {
            return index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shuffled(len: u64, seed: u64, epoch: u64) -> Vec<u64> {
        let order = Order::new(len, seed, epoch, true);
        (0..len).map(|position| order.index(position)).collect()
    }

    #[test]
    fn a_shuffle_visits_every_sample_once() {
        for len in (0..70).chain([255, 256, 257, 1000]) {
            let mut indices = shuffled(len, len, 0);
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..len), "length {len}");
        }
    }

    #[test]
    fn seed_and_epoch_each_change_the_order() {
        assert_ne!(shuffled(100, 1, 0), shuffled(100, 1, 1));
        assert_ne!(shuffled(100, 1, 0), shuffled(100, 0, 1));
    }

    #[test]
    fn every_sample_is_as_likely_to_come_first() {
        let mut firsts = [0; 10];
        (0..10_000).for_each(|epoch| firsts[Order::new(10, 0, epoch, true).index(0) as usize] += 1);
        // Five standard deviations.
        assert!(firsts.iter().all(|count| (850..1150).contains(count)), "{firsts:?}");
    }

    #[test]
    fn the_longest_dataset_is_shuffled_without_a_table() {
        let order = Order::new(u64::MAX, 0, 0, true);
        assert!((0..16).any(|position| order.index(position) > 1 << 60));
    }
}

//! Which sample comes at each position of an epoch, and with which seed.

use voxfeed_ops::Seed;

const FEISTEL_ROUNDS: u64 = 8;

/// A pure function of the seed and the epoch: it holds no table and no generator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Order {
    len: u64,
    samples: Seed,
    shuffle: Option<Seed>,
}

impl Order {
    pub fn new(len: u64, seed: u64, epoch: u64, shuffle: bool) -> Self {
        let epoch = Seed::new(seed).child(epoch);
        Self { len, samples: epoch.child(0), shuffle: shuffle.then(|| epoch.child(1)) }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The index of the sample at `position`, which is less than the length.
    pub fn index(&self, position: u64) -> u64 {
        let Some(key) = self.shuffle else { return position };
        // Permute the next power of four, and go round again while outside the length.
        let half_bits = (u64::BITS - (self.len - 1).leading_zeros()).div_ceil(2);
        let mask = (1 << half_bits) - 1;
        let mut index = position;
        loop {
            let (mut left, mut right) = (index >> half_bits, index & mask);
            for round in 0..FEISTEL_ROUNDS {
                (left, right) = (right, left ^ (key.child(round).child(right).bits() & mask));
            }
            index = left << half_bits | right;
            if index < self.len {
                return index;
            }
        }
    }

    /// The seed that the dataset draws from for sample `index`.
    pub fn dataset_seed(&self, index: u64) -> Seed {
        self.samples.child(index).child(0)
    }

    /// The seed that the pipeline draws from for sample `index`.
    pub fn pipeline_seed(&self, index: u64) -> Seed {
        self.samples.child(index).child(1)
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
    fn the_longest_dataset_is_shuffled_without_a_table() {
        let order = Order::new(u64::MAX, 0, 0, true);
        assert!((0..16).any(|position| order.index(position) > 1 << 60));
    }
}

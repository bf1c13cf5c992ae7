//! Priority sampling (Duffield, Lund and Thorup, 2007): a bounded set of cells that stands for all.

use std::{cmp::Reverse, collections::BTreeMap};

use voxfeed_ops::Seed;

use super::Cell;

/// Keeps the cells of highest priority. What it keeps does not depend on the order of arrival.
pub(super) struct Reservoir {
    capacity: usize,
    /// Keyed by the bits of the priority, since those of a positive float sort as the float does.
    by_priority: BTreeMap<(Reverse<u64>, [i64; 3]), Cell>,
    /// The highest priority that was turned away.
    threshold: f64,
}

impl Reservoir {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, by_priority: BTreeMap::new(), threshold: 0.0 }
    }

    pub fn offer(&mut self, cell: Cell) {
        let seed = cell.origin.iter().fold(Seed::new(0), |seed, &at| seed.child(at as u64));
        let uniform = (seed.bits() as f64 + 1.0) / 2f64.powi(64);
        self.by_priority.insert((Reverse((cell.voxels / uniform).to_bits()), cell.origin), cell);
        if self.by_priority.len() > self.capacity
            && let Some(((Reverse(priority), _), _)) = self.by_priority.pop_last()
        {
            self.threshold = self.threshold.max(f64::from_bits(priority));
        }
    }

    /// The cells that were kept. Raising their weights to the threshold makes any region's expected
    /// weight its true one.
    pub fn finish(self) -> Vec<Cell> {
        let weigh = |cell: Cell| Cell { voxels: cell.voxels.max(self.threshold), ..cell };
        self.by_priority.values().copied().map(weigh).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_reservoir_keeps_the_balance_between_regions() {
        let mut reservoir = Reservoir::new(4000);
        for x in 0..100_000 {
            let voxels = if x < 10_000 { 900.0 } else { 10.0 };
            reservoir.offer(Cell { origin: [0, 0, x], shape: [1; 3], voxels });
        }
        let cells = reservoir.finish();
        assert_eq!(cells.len(), 4000);
        let (dense, sparse): (Vec<_>, Vec<_>) =
            cells.iter().partition(|cell| cell.origin[2] < 10_000);
        for (cells, expected) in [(dense, 9e6), (sparse, 9e5)] {
            let voxels: f64 = cells.iter().map(|cell: &&Cell| cell.voxels).sum();
            // Four standard deviations.
            let tolerance = 4.0 / (cells.len() as f64).sqrt();
            assert!((voxels / expected - 1.0).abs() < tolerance, "{voxels} of {expected}");
        }
    }
}

//! Coarser grids over the same space.

/// `lengths` times `scale`, rounded with ties to even, and at least 1.
pub fn scaled(lengths: [usize; 3], scale: [f64; 3]) -> [usize; 3] {
    [0, 1, 2].map(|axis| (scale[axis] * lengths[axis] as f64).round_ties_even().max(1.0) as usize)
}

/// Which of `from` cells holds the centre of cell `index` of `to`, where both cover one stretch.
pub fn nearest(from: usize, to: usize, index: usize) -> usize {
    (2 * index + 1) * from / (2 * to)
}

//! Symmetric tensors, which are stored as their upper triangle, row by row.

/// The number of axes of a tensor whose upper triangle has `len` entries.
pub(crate) fn rank_of(len: usize) -> usize {
    if len < 6 { 2 } else { 3 }
}

/// The index of entry `[row, column]` in the upper triangle of a tensor with `rank` axes.
pub(crate) fn entry(row: usize, column: usize, rank: usize) -> usize {
    let (row, column) = (row.min(column), row.max(column));
    row * rank - row * (row + 1) / 2 + column
}

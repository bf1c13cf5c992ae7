//! Separable filters whose inner loops run along rows, so that they vectorise.

use voxfeed::kernels::filter::gaussian_taps;

pub fn gaussian(sigma: f64, truncate: f64, order: usize) -> Vec<f32> {
    gaussian_taps(sigma, truncate, order).into_iter().map(|tap| tap as f32).collect()
}

/// SciPy's `reflect`.
pub fn reflect(at: i64, length: usize) -> usize {
    let at = at.rem_euclid(2 * length as i64) as usize;
    at.min(2 * length - 1 - at)
}

/// Filters `blocks` of `[length, stride]` along their first axis, and keeps the places `kept`.
pub fn across_rows(
    blocks: &[f32],
    [length, stride]: [usize; 2],
    kept: &[usize],
    taps: &[f32],
) -> Vec<f32> {
    let mut filtered = vec![0.0; blocks.len() / length * kept.len()];
    for (block, rows) in
        blocks.chunks(length * stride).zip(filtered.chunks_mut(kept.len() * stride))
    {
        for (&centre, row) in kept.iter().zip(rows.chunks_mut(stride)) {
            for (at, tap) in (centre as i64 - taps.len() as i64 / 2..).zip(taps) {
                let source = &block[reflect(at, length) * stride..][..stride];
                row.iter_mut().zip(source).for_each(|(sum, voxel)| *sum += tap * voxel);
            }
        }
    }
    filtered
}

/// Filters each row of `length` along itself with `taps`, at the `kept` positions.
pub fn along_rows(rows: &[f32], length: usize, kept: &[usize], taps: &[f32]) -> Vec<f32> {
    let radius = taps.len() / 2;
    let (mut padded, mut sums) = (vec![0.0; length + 2 * radius], vec![0.0; length]);
    let mut filtered = Vec::with_capacity(rows.len() / length * kept.len());
    for row in rows.chunks(length) {
        padded[radius..][..length].copy_from_slice(row);
        for at in (0..radius).chain(radius + length..padded.len()) {
            padded[at] = row[reflect(at as i64 - radius as i64, length)];
        }
        sums.fill(0.0);
        for (tap, source) in taps.iter().zip(padded.windows(length)) {
            sums.iter_mut().zip(source).for_each(|(sum, voxel)| *sum += tap * voxel);
        }
        filtered.extend(kept.iter().map(|&at| sums[at]));
    }
    filtered
}

//! Cases at a common spacing, with bands and normalisation, and their statistics.

mod bands;
mod drawing;
mod normalizing;
mod spacing;
mod statistics;
mod whole_images;

use std::array::from_fn;

use itertools::Itertools;
pub use voxfeed::prelude::*;
use voxfeed::{Arrays, io::Element};

pub use crate::{reference::indices, support::*};

/// The case's whole grid as one sample, through `steps`.
#[track_caller]
fn whole(case: &Case, steps: &str) -> Arrays {
    whole_within(ROOMY_CACHE, case, steps)
}

#[track_caller]
fn whole_within(cache_bytes: usize, case: &Case, steps: &str) -> Arrays {
    let grid = Grid::new(case.clone(), case.shape(), vec![0; case.shape().len()]).unwrap();
    let pipeline = Pipeline::from_toml(&format!("step = [{steps}]")).unwrap();
    load_within(cache_bytes, grid, &pipeline).unwrap().arrays
}

#[track_caller]
fn voxels<T: Element>(arrays: &Arrays, name: &str) -> Vec<T> {
    arrays.get(name).unwrap().to_vec().unwrap()
}

fn sized<T>(known: &Known<T>, size: [f64; 3]) -> Volume {
    known.volume.with_voxel_size(size).unwrap()
}

/// The centres of a grid of `shape` whose voxels are `steps` stored ones, from the same corner on.
fn centres(shape: [usize; 3], steps: [f64; 3]) -> impl Iterator<Item = [f64; 3]> {
    indices(shape).map(move |index| from_fn(|dim| (index[dim] as f64 + 0.5) * steps[dim] - 0.5))
}

/// The mean under a tent that reaches `steps` voxels, or at least one, of those voxels of an array
/// of `shape` that have a value.
fn tent(
    at: [f64; 3],
    steps: [f64; 3],
    shape: [usize; 3],
    voxel: impl Fn([i64; 3]) -> Option<f64>,
) -> f64 {
    let taps = |dim: usize| {
        let weight = move |index: i64| 1.0 - (index as f64 - at[dim]).abs() / steps[dim].max(1.0);
        (0..shape[dim] as i64)
            .map(move |index| (index, weight(index)))
            .filter(|it| it.1 > 0.0)
            .collect_vec()
    };
    let (mut sum, mut total) = (0.0, 0.0);
    for ((z, a), (y, b), (x, c)) in itertools::iproduct!(taps(0), taps(1), taps(2)) {
        if let Some(value) = voxel([z, y, x]) {
            (sum, total) = (sum + a * b * c * value, total + a * b * c);
        }
    }
    sum / total
}

/// The shape of those voxels of a `stored` array that a grid of `shape` overlaps. No other is read.
fn covered(stored: [usize; 3], shape: [usize; 3], steps: [f64; 3]) -> [usize; 3] {
    from_fn(|dim| stored[dim].min((shape[dim] as f64 * steps[dim] - 1e-6).ceil() as usize))
}

/// `known` under [`tent`] on a grid of `shape`.
fn resampled(known: &Known<u8>, shape: [usize; 3], steps: [f64; 3]) -> Vec<f64> {
    let voxel = |index| Some(f64::from(known.at(index)));
    let covered = covered(known.shape, shape, steps);
    centres(shape, steps).map(|at| tent(at, steps, covered, voxel)).collect()
}

//! A weighted mean of `g·gᵀ`, which a cube adds up.

use cubecl::prelude::*;

use crate::{
    math::symmetric::entry,
    pointwise::{Voxels, all},
    walk::cube,
};

/// The upper triangle's sums, and then that of the weights.
#[cube]
pub(super) fn new_mean(#[comptime] rank: usize) -> Array<f64> {
    let len = comptime!(rank * (rank + 1) / 2 + 1);
    let mut sums = Array::<f64>::new(len);
    #[unroll]
    for at in 0..len {
        sums[at] = 0.0;
    }
    sums
}

#[cube]
pub(super) fn add_term(sums: &mut Array<f64>, gradient: &Sequence<f32>, weight: f32, divisor: f32) {
    let rank = gradient.len();
    #[unroll]
    for row in 0..rank {
        #[unroll]
        for column in row..rank {
            let term = weight * gradient[row] * gradient[column] / divisor;
            sums[comptime!(entry(row, column, rank))] += term as f64;
        }
    }
    sums[comptime!(rank * (rank + 1) / 2)] += weight as f64;
}

#[cube]
pub(super) fn finish_mean(sums: &Array<f64>, #[comptime] rank: usize) -> Sequence<Voxels> {
    let len = comptime!(rank * (rank + 1) / 2);
    let weights = cube::sum::<f64>(sums[len]);
    let mut tensor = Sequence::new();
    #[unroll]
    for at in 0..len {
        tensor.push(all((cube::sum::<f64>(sums[at]) / weights) as f32));
    }
    tensor
}

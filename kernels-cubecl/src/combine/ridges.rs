//! Measures of corners and ridges, from a symmetric tensor.

use cubecl::prelude::*;

use super::formula::sum_from;
use crate::{
    combine::eigen::Eigen,
    math::symmetric::{entry, rank_of},
    pointwise::{Voxels, all},
};

/// How far a crest may lie from a voxel's centre. A parabola overshoots, so at 0.5 one between two
/// voxels would belong to neither.
const CREST_REACH: f32 = 0.6;

#[cube]
pub(super) fn frobenius(tensor: &Sequence<Voxels>) -> Voxels {
    let len = tensor.len();
    let rank = comptime!(rank_of(len));
    let mut squares = all(0.0f32);
    #[unroll]
    for at in 0..comptime!(rank * rank) {
        let value = tensor[comptime!(entry(at / rank, at % rank, rank))];
        squares += value * value;
    }
    squares.sqrt()
}

#[cube]
pub(super) fn harris(tensor: &Sequence<Voxels>, k: Voxels) -> Voxels {
    let len = tensor.len();
    let (yy, yx) = (tensor[comptime!(len - 3)], tensor[comptime!(len - 2)]);
    let xx = tensor[comptime!(len - 1)];
    if comptime!(len == 3) {
        yy * xx - yx * yx - k * (yy + xx) * (yy + xx)
    } else {
        let (zz, zy, zx) = (tensor[0usize], tensor[1usize], tensor[2usize]);
        let trace = zz + yy + xx;
        zz * (yy * xx - yx * yx) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
            - k * trace * trace * trace
    }
}

/// The eigenvalues of `sign` times the Hessian that `values` starts with, and any value after it.
#[cube]
fn curvatures(values: &Sequence<Voxels>, sign: Voxels) -> (Sequence<Voxels>, Voxels) {
    let count = values.len();
    let len = comptime!(count - count % 3);
    let mut hessian = Sequence::new();
    #[unroll]
    for at in 0..len {
        hessian.push(sign * values[at]);
    }
    (Eigen::of(&hessian).values, sum_from(values, len))
}

#[cube]
pub(super) fn sato(values: &Sequence<Voxels>, numbers: &Sequence<Voxels>) -> Voxels {
    let (curvatures, so_far) = curvatures(values, numbers[0usize]);
    let (rank, zero) = (curvatures.len(), all(0.0f32));
    let mut mean = curvatures[0usize].max(zero);
    if comptime!(rank == 3) {
        mean = mean.sqrt() * curvatures[1usize].max(zero).sqrt();
    }
    so_far.max(numbers[1usize] * numbers[1usize] * mean)
}

#[cube]
pub(super) fn frangi(
    values: &Sequence<Voxels>,
    numbers: &Sequence<Voxels>,
    peak: Voxels,
) -> Voxels {
    let (curvatures, so_far) = curvatures(values, numbers[0usize]);
    let (rank, zero, one) = (curvatures.len(), all(0.0f32), all(1.0f32));
    let (alpha, beta, gamma) = (numbers[1usize], numbers[2usize], numbers[3usize]);
    let automatic = select_many(peak.equal(&zero), one, all(0.5f32) * peak);
    let gamma = select_many(gamma.equal(&zero), automatic, gamma);

    let mut by_size = Array::<Voxels>::new(rank);
    let mut squares = zero;
    #[unroll]
    for at in 0..rank {
        by_size[at] = curvatures[at];
        squares += curvatures[at] * curvatures[at];
    }
    #[unroll]
    for swap in 0..comptime!(2 * rank - 3) {
        let (a, b) = (by_size[comptime!(swap % 2)], by_size[comptime!(swap % 2 + 1)]);
        let is_reversed = a.abs().greater_than(&b.abs());
        by_size[comptime!(swap % 2)] = select_many(is_reversed, b, a);
        by_size[comptime!(swap % 2 + 1)] = select_many(is_reversed, a, b);
    }
    let least = by_size[0usize];
    let middle = by_size[1usize].max(all(1e-10f32));
    let most = by_size[comptime!(rank - 1)].max(all(1e-10f32));
    let mut measure =
        gaussian(least * least / (middle * most), beta) * (one - gaussian(squares, gamma));
    if comptime!(rank == 3) {
        measure *= one - gaussian((middle / most) * (middle / most), alpha);
    }
    so_far.max(measure)
}

/// Steger's test (1998). Across the valley, a parabola has its bottom at `−slope / curvature`.
#[cube]
pub(super) fn crest(values: &Sequence<Voxels>, sign: Voxels, least: Voxels) -> Voxels {
    let count = values.len();
    let rank = comptime!(if count == 5 { 2usize } else { 3usize });
    let mut hessian = Sequence::new();
    #[unroll]
    for at in rank..count {
        hessian.push(sign * values[at]);
    }
    let eigen = Eigen::of(&hessian);
    let mut slope = all(0.0f32);
    let mut longest = all(0.0f32);
    #[unroll]
    for axis in 0..rank {
        slope += values[axis] * eigen.vectors[axis];
        longest = longest.max(eigen.vectors[axis].abs());
    }
    let (curvature, zero) = (eigen.values[0usize], all(0.0f32));
    let is_within = (slope.abs() * longest).less_equal(&(all(CREST_REACH) * curvature));
    select_many(curvature.greater_than(&least), select_many(is_within, all(1.0f32), zero), zero)
}

#[cube]
fn gaussian(square: Voxels, sigma: Voxels) -> Voxels {
    // The floor keeps results normal, which a CPU is far faster on.
    (all(-0.5f32) * square / (sigma * sigma)).max(all(-28.0f32)).exp()
}

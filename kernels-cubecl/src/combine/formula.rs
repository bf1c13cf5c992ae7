use cubecl::prelude::*;

use super::{NUMBERS, colour, ridges};
use crate::{
    combine::eigen::Eigen,
    math::symmetric::rank_of,
    pointwise::{Voxels, all, are_present},
};

/// A function of a voxel's values `v`, its sample's numbers `n`, and its group's statistic `s`.
///
/// A symmetric tensor is its upper triangle: zz, zy, zx, yy, yx, xx, or yy, yx, xx.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Formula {
    /// All of `v`, as channels.
    Stack,
    /// Whether `v₀` is finite.
    Present,
    /// `v₀`, or NaN where that is `n₀` and `n₁` is not 0.
    Except,
    /// Whether `v₀ ≠ 0`.
    NonZero,
    /// Whether `v₀` is above the sum of `n₀`, and of `v₁` and `s` if there are such.
    Above,
    /// The sum of `v`.
    Sum,
    /// `v₀ − v₁`.
    Difference,
    /// `n₀` times the length of `v`.
    Length,
    /// The tensor `v·vᵀ`.
    Products,
    /// The eigenvalues of the tensor `v`, in descending order.
    Eigenvalues,
    /// The unit eigenvectors of the tensor `v`, one after another by descending eigenvalue. The
    /// longest component of each is positive.
    Eigenvectors,
    /// `(λ₁ − λ₂) / (λ₁ + λ₂)` of the two greatest eigenvalues of the tensor `v`, or 0 if that sum
    /// is not positive.
    Coherence,
    /// The root of the sum of a tensor's squared eigenvalues.
    Frobenius,
    /// Harris's corner measure of the tensor `v`: `det − n₀·trace^rank`.
    Harris,
    /// Frangi's vesselness of `n₀` times the Hessian `v`, with alpha `n₁`, beta `n₂`, and gamma
    /// `n₃` or, if that is 0, `s / 2`. A further value is the least that the result may be.
    Frangi,
    /// Sato's tubeness of `n₀` times the Hessian `v`, with sigma `n₁`. A further value is the least
    /// that the result may be.
    Sato,
    /// Whether the voxel holds the bottom of a valley whose curvature is above `n₁ + n₂·s`. `v` is
    /// a gradient and then a Hessian, both of which are multiplied by `n₀`.
    Crest,
    /// The unit vector along the cross product of two vectors, or 0 if there is none.
    Normal,
    /// RGB or RGBA to luminance.
    Grey,
    /// Grey to RGB.
    Rgb,
    /// Grey to RGBA, with alpha `n₀`.
    Rgba,
    /// RGB to HSV. Alpha stays.
    ToHsv,
    /// HSV to RGB. Alpha stays.
    FromHsv,
}

impl Formula {
    /// How many results the formula makes of so many values, if it takes that many.
    pub(crate) fn results(self, values: usize) -> Option<usize> {
        match (self, values) {
            (Self::Stack, 1..) | (Self::ToHsv | Self::FromHsv, 3 | 4) => Some(values),
            (Self::NonZero | Self::Present | Self::Except, 1)
            | (Self::Difference, 2)
            | (Self::Above, 1 | 2)
            | (Self::Sum | Self::Length, 1..)
            | (Self::Coherence | Self::Frobenius | Self::Harris, 3 | 6)
            | (Self::Frangi | Self::Sato, 3 | 4 | 6 | 7)
            | (Self::Crest, 5 | 9)
            | (Self::Grey, 3 | 4) => Some(1),
            (Self::Products, 2 | 3) => Some(values * (values + 1) / 2),
            (Self::Eigenvalues, 3 | 6) => Some(rank_of(values)),
            (Self::Eigenvectors, 3 | 6) => Some(rank_of(values).pow(2)),
            (Self::Rgb, 1) | (Self::Normal, 6) => Some(3),
            (Self::Rgba, 1) => Some(4),
            _ => None,
        }
    }
}

/// The results of `formula` for the values `v` and the numbers `n`, which a statistic may follow.
#[cube]
pub(crate) fn evaluate(
    v: &Sequence<Voxels>,
    n: &Sequence<Voxels>,
    #[comptime] formula: Formula,
) -> Sequence<Voxels> {
    let mut results = Sequence::<Voxels>::new();
    let (len, zero) = (v.len(), all(0.0f32));
    let rank = comptime!(rank_of(len));
    match formula {
        Formula::Stack =>
        {
            #[unroll]
            for at in 0..len {
                results.push(v[at]);
            }
        }
        Formula::Present => results.push(select_many(are_present(v[0usize]), all(1.0f32), zero)),
        Formula::Except => {
            let mark = select_many(n[1usize].equal(&zero), v[0usize], all(f32::NAN));
            results.push(select_many(v[0usize].equal(&n[0usize]), mark, v[0usize]));
        }
        Formula::NonZero => results.push(select_many(v[0usize].equal(&zero), zero, all(1.0f32))),
        Formula::Above => {
            let average = sum_from(v, 1usize);
            // Without an offset, a level region lies on its own average, give or take some rounding.
            let offset =
                select_many(n[0usize].equal(&zero), average.abs() * all(2e-6f32), n[0usize]);
            let threshold = offset + average + sum_from(n, NUMBERS);
            results.push(select_many(v[0usize].greater_than(&threshold), all(1.0f32), zero));
        }
        Formula::Sum => results.push(sum_from(v, 0usize)),
        Formula::Difference => results.push(v[0usize] - v[1usize]),
        Formula::Length => results.push(n[0usize] * length(v)),
        Formula::Products =>
        {
            #[unroll]
            for row in 0..len {
                #[unroll]
                for column in row..len {
                    results.push(v[row] * v[column]);
                }
            }
        }
        Formula::Eigenvalues => {
            let eigen = Eigen::of(v);
            #[unroll]
            for at in 0..rank {
                results.push(eigen.values[at]);
            }
        }
        Formula::Eigenvectors => {
            let eigen = Eigen::of(v);
            #[unroll]
            for at in 0..comptime!(rank * rank) {
                results.push(eigen.vectors[at]);
            }
        }
        Formula::Coherence => {
            let eigen = Eigen::of(v);
            let (first, second) = (eigen.values[0usize], eigen.values[1usize]);
            let sum = first + second;
            results.push(select_many(sum.less_equal(&zero), zero, (first - second) / sum));
        }
        Formula::Frobenius => results.push(ridges::frobenius(v)),
        Formula::Harris => results.push(ridges::harris(v, n[0usize])),
        Formula::Frangi => results.push(ridges::frangi(v, n, sum_from(n, NUMBERS))),
        Formula::Sato => results.push(ridges::sato(v, n)),
        Formula::Crest => {
            results.push(ridges::crest(v, n[0usize], n[1usize] + n[2usize] * sum_from(n, NUMBERS)))
        }
        Formula::Normal => {
            let z = v[1usize] * v[5usize] - v[2usize] * v[4usize];
            let y = v[2usize] * v[3usize] - v[0usize] * v[5usize];
            let x = v[0usize] * v[4usize] - v[1usize] * v[3usize];
            let length = (z * z + y * y + x * x).sqrt().max(all(f32::MIN_POSITIVE));
            results.push(z / length);
            results.push(y / length);
            results.push(x / length);
        }
        Formula::Grey => results.push(colour::luminance(v)),
        Formula::Rgb | Formula::Rgba => {
            #[unroll]
            for channel in 0..comptime!(if formula == Formula::Rgb { 3usize } else { 4usize }) {
                results.push(if comptime!(channel < 3) { v[0usize] } else { n[0usize] });
            }
        }
        Formula::ToHsv => colour::to_hsv(v, &mut results),
        Formula::FromHsv => colour::from_hsv(v, &mut results),
    }
    results
}

#[cube]
pub(super) fn sum_from(values: &Sequence<Voxels>, #[comptime] first: usize) -> Voxels {
    let mut sum = all(0.0f32);
    #[unroll]
    for at in first..values.len() {
        sum += values[at];
    }
    sum
}

/// The Euclidean length of a vector of `parts`, also where their squares would overflow.
#[cube]
pub fn length(parts: &Sequence<Voxels>) -> Voxels {
    let mut largest = all(0.0f32);
    #[unroll]
    for at in 0..parts.len() {
        largest = largest.max(parts[at].abs());
    }
    // A power of two changes no digit.
    let is_large = largest.greater_than(&all(1e18f32));
    let shrink = select_many(is_large, all(comptime!(2f32.powi(-70))), all(1.0f32));
    let mut squares = all(0.0f32);
    #[unroll]
    for at in 0..parts.len() {
        let part = parts[at] * shrink;
        squares += part * part;
    }
    squares.sqrt() * select_many(is_large, all(comptime!(2f32.powi(70))), all(1.0f32))
}

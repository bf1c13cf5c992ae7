//! Eigenvalues and eigenvectors of symmetric tensors, by Jacobi's rotations.
//!
//! Unlike the cubic's closed form, rotations lose no digits where eigenvalues coincide, and the
//! vectors stay orthonormal there. Their number is fixed, so nothing branches.

use cubecl::prelude::*;

use crate::{
    math::symmetric::{entry, rank_of},
    pointwise::{Voxels, all},
};

/// Convergence is quadratic, and four sweeps reach the precision of `f32`.
const ROTATIONS_IN_3D: usize = 12;

#[derive(CubeType)]
pub(crate) struct Eigen {
    /// The eigenvalues, in descending order.
    pub values: Sequence<Voxels>,
    /// The eigenvectors, one after another. The longest component of each is positive.
    pub vectors: Sequence<Voxels>,
}

#[cube]
impl Eigen {
    pub fn of(tensor: &Sequence<Voxels>) -> Eigen {
        let len = tensor.len();
        let rank = comptime!(rank_of(len));
        let mut scale = all(f32::MIN_POSITIVE);
        #[unroll]
        for at in 0..len {
            scale = scale.max(tensor[at].abs());
        }
        let mut matrix = Array::<Voxels>::new(len);
        let mut basis = Array::<Voxels>::new(comptime!(rank * rank));
        let inverse = all(1.0f32) / scale;
        #[unroll]
        for at in 0..comptime!(rank * rank) {
            let own = comptime!(entry(at / rank, at % rank, rank));
            matrix[own] = tensor[own] * inverse;
            basis[at] = all(comptime!(f32::from(at / rank == at % rank)));
        }
        #[unroll]
        for turn in 0..comptime!(if rank == 3 { ROTATIONS_IN_3D } else { 1 }) {
            let (p, q) = (comptime!([0usize, 0, 1][turn % 3]), comptime!([1usize, 2, 2][turn % 3]));
            rotate(&mut matrix, &mut basis, p, q, rank);
        }
        #[unroll]
        for swap in 0..comptime!(2 * rank - 3) {
            order(&mut matrix, &mut basis, comptime!(swap % 2), rank);
        }

        let mut values = Sequence::new();
        let mut vectors = Sequence::new();
        #[unroll]
        for row in 0..rank {
            values.push(matrix[comptime!(entry(row, row, rank))] * scale);
            let mut longest = all(0.0f32);
            #[unroll]
            for axis in 0..rank {
                let part = basis[comptime!(row * rank + axis)];
                longest = select_many(part.abs().greater_than(&longest.abs()), part, longest);
            }
            #[unroll]
            for axis in 0..rank {
                vectors.push(sign(longest) * basis[comptime!(row * rank + axis)]);
            }
        }
        Eigen { values, vectors }
    }
}

#[cube]
fn sign(value: Voxels) -> Voxels {
    select_many(value.less_than(&all(0.0f32)), all(-1.0f32), all(1.0f32))
}

/// Turns axes `p` and `q` so that the entry between them vanishes.
#[cube]
fn rotate(
    matrix: &mut Array<Voxels>,
    basis: &mut Array<Voxels>,
    #[comptime] p: usize,
    #[comptime] q: usize,
    #[comptime] rank: usize,
) {
    let (pp, qq) = (comptime!(entry(p, p, rank)), comptime!(entry(q, q, rank)));
    let (pq, zero) = (comptime!(entry(p, q, rank)), all(0.0f32));
    // What is this small no longer matters, and would soon be subnormal, which is slow on a CPU.
    let off = select_many(matrix[pq].abs().less_than(&all(1e-12f32)), zero, matrix[pq]);
    let gap = all(0.5f32) * (matrix[qq] - matrix[pp]);
    let tangent = sign(gap) * off / (gap.abs() + (gap * gap + off * off).sqrt() + all(1e-30f32));
    let cosine = all(1.0f32) / (all(1.0f32) + tangent * tangent).sqrt();
    let sine = tangent * cosine;
    matrix[pp] -= tangent * off;
    matrix[qq] += tangent * off;
    matrix[pq] = zero;
    if comptime!(rank == 3) {
        let (rp, rq) = (comptime!(entry(3 - p - q, p, 3)), comptime!(entry(3 - p - q, q, 3)));
        turn(matrix, rp, rq, cosine, sine);
    }
    #[unroll]
    for axis in 0..rank {
        turn(basis, comptime!(p * rank + axis), comptime!(q * rank + axis), cosine, sine);
    }
}

#[cube]
fn turn(
    values: &mut Array<Voxels>,
    #[comptime] p: usize,
    #[comptime] q: usize,
    cosine: Voxels,
    sine: Voxels,
) {
    let (a, b) = (values[p], values[q]);
    values[p] = cosine * a - sine * b;
    values[q] = sine * a + cosine * b;
}

/// Puts the greater of eigenvalues `row` and `row + 1` first.
#[cube]
fn order(
    matrix: &mut Array<Voxels>,
    basis: &mut Array<Voxels>,
    #[comptime] row: usize,
    #[comptime] rank: usize,
) {
    let (own, next) = (comptime!(entry(row, row, rank)), comptime!(entry(row + 1, row + 1, rank)));
    let (a, b) = (matrix[own], matrix[next]);
    let is_reversed = a.less_than(&b);
    matrix[own] = select_many(is_reversed, b, a);
    matrix[next] = select_many(is_reversed, a, b);
    #[unroll]
    for axis in 0..rank {
        let (own, next) = (comptime!(row * rank + axis), comptime!((row + 1) * rank + axis));
        let (a, b) = (basis[own], basis[next]);
        basis[own] = select_many(is_reversed, b, a);
        basis[next] = select_many(is_reversed, a, b);
    }
}

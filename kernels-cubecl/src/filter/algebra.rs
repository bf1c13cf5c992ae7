use cubecl::prelude::*;

/// How a filter combines the voxels under its taps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algebra {
    /// The sum of the voxels, weighted by the taps.
    Sum,
    /// The least of the voxels whose tap is not 0.
    Least,
    /// The greatest of the voxels whose tap is not 0.
    Greatest,
}

#[cube]
pub(super) fn identity<N: Size>(#[comptime] algebra: Algebra) -> Vector<f32, N> {
    Vector::new(comptime!(match algebra {
        Algebra::Sum => 0.0f32,
        Algebra::Least => f32::INFINITY,
        Algebra::Greatest => f32::NEG_INFINITY,
    }))
}

#[cube]
pub(super) fn term<N: Size>(
    value: Vector<f32, N>,
    tap: Vector<f32, N>,
    #[comptime] algebra: Algebra,
) -> Vector<f32, N> {
    if comptime!(algebra == Algebra::Sum) {
        value * tap
    } else {
        select_many(tap.equal(&Vector::new(0.0f32)), identity::<N>(algebra), value)
    }
}

#[cube]
pub(super) fn accumulate<N: Size>(
    so_far: Vector<f32, N>,
    value: Vector<f32, N>,
    tap: Vector<f32, N>,
    #[comptime] algebra: Algebra,
) -> Vector<f32, N> {
    if comptime!(algebra == Algebra::Sum) {
        fma(value, tap, so_far)
    } else if comptime!(algebra == Algebra::Least) {
        so_far.min(term::<N>(value, tap, algebra))
    } else {
        so_far.max(term::<N>(value, tap, algebra))
    }
}

//! The eigenvectors of one symmetric 3 × 3 matrix, by Jacobi rotations.

use glam::DMat3;

use crate::fiber::Zyx;

const SWEEPS: usize = 6;

/// Each value with its unit vector, the greatest first. `tensor` is zz, zy, zx, yy, yx, xx.
pub fn eigen(tensor: [f64; 6]) -> [(f64, Zyx); 3] {
    let mut matrix = DMat3::from_cols_array(&[0, 1, 2, 1, 3, 4, 2, 4, 5].map(|at| tensor[at]));
    let mut vectors = DMat3::IDENTITY;
    for [p, q] in [[0, 1], [0, 2], [1, 2]].repeat(SWEEPS) {
        let angle = 0.5 * (2.0 * matrix.col(p)[q]).atan2(matrix.col(p)[p] - matrix.col(q)[q]);
        let ((sin, cos), mut turn) = (angle.sin_cos(), DMat3::IDENTITY);
        *turn.col_mut(p) = Zyx::AXES[p] * cos + Zyx::AXES[q] * sin;
        *turn.col_mut(q) = Zyx::AXES[q] * cos - Zyx::AXES[p] * sin;
        (matrix, vectors) = (turn.transpose() * matrix * turn, vectors * turn);
    }
    let mut pairs = [0, 1, 2].map(|axis| {
        // As in voxfeed, the longest component is positive.
        let vector = vectors.col(axis);
        (matrix.col(axis)[axis], vector * vector[vector.abs().max_position()].signum())
    });
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tensor_gives_back_the_axes_it_was_made_of() {
        let axes =
            [[6.0, 2.0, 3.0], [-2.0, -3.0, 6.0], [-3.0, 6.0, 2.0]].map(|it| Zyx::from(it) / 7.0);
        let pairs = [(5.0, axes[0]), (2.0, axes[1]), (0.5, axes[2])];
        let tensor = [[0, 0], [0, 1], [0, 2], [1, 1], [1, 2], [2, 2]]
            .map(|[a, b]| pairs.iter().map(|(value, axis)| value * axis[a] * axis[b]).sum());
        for (found, made) in eigen(tensor).into_iter().zip(pairs) {
            assert!((found.0 - made.0).abs() < 1e-12 && found.1.abs_diff_eq(made.1, 1e-12));
        }
    }
}

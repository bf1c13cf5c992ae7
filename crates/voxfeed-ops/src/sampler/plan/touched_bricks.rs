//! Which bricks of its bounding box an oblique lattice touches. A rotated cube touches about a
//! third of them, and a plane far fewer.

use std::{array::from_fn, ops::Range};

use voxfeed_kernels::sample::{BrickRange, BrickShape, Lattice};

type Vector = [f64; 3];

/// Far more than the rounding of the tests below, so that they only ever err towards "touched".
const MARGIN: f64 = 1e-3;

/// The bricks that no plane separates from a lattice's hull.
pub(super) struct TouchedBricks {
    separating_axes: Vec<SeparatingAxis>,
    width: usize,
}

/// Brick `b` of the range can only be touched if `|offset + slope · b| ≤ 1`.
struct SeparatingAxis {
    offset: f64,
    slope: Vector,
}

impl TouchedBricks {
    pub fn new(lattice: &Lattice, brick: BrickShape, range: &BrickRange) -> Self {
        let (centre, reach) = lattice.centre_and_reach();
        let (axes, shape) = (lattice.axes(), lattice.shape());
        let half_edges: [Vector; 3] =
            from_fn(|axis| axes[axis].map(|step| step * (shape[axis] - 1) as f64 / 2.0));
        let lengths = brick.lengths().map(|length| length as f64);
        let half_brick = lengths.map(|length| (length - 1.0) / 2.0);
        let to_first: Vector =
            from_fn(|dim| range.first[dim] as f64 * lengths[dim] + half_brick[dim] - centre[dim]);

        // Two boxes that do not meet are separated along the cross product of two of their edges.
        let [a, b, c] = half_edges;
        let brick_edges = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        let mixed =
            half_edges.into_iter().flat_map(|edge| brick_edges.map(|other| cross(edge, other)));
        let normals = [cross(a, b), cross(b, c), cross(c, a)].into_iter().chain(mixed);
        let separating_axes = normals
            // The range itself already bounds the lattice along the grid's own axes.
            .filter(|normal| normal.iter().filter(|&&component| component != 0.0).count() > 1)
            .map(|normal| {
                let hull: f64 = half_edges.iter().map(|&edge| dot(normal, edge).abs()).sum();
                let radius = hull
                    + dot(
                        normal.map(f64::abs),
                        from_fn(|dim| half_brick[dim] + reach[dim] + MARGIN),
                    );
                SeparatingAxis {
                    offset: dot(normal, to_first) / radius,
                    slope: from_fn(|dim| normal[dim] * lengths[dim] / radius),
                }
            })
            .collect();
        Self { separating_axes, width: range.count[2] }
    }

    /// The touched bricks of row `[z, y]` of the range.
    pub fn row(&self, z: usize, y: usize) -> Range<usize> {
        let (mut first, mut last) = (0.0, (self.width - 1) as f64);
        for SeparatingAxis { offset, slope } in &self.separating_axes {
            let offset = offset + slope[0] * z as f64 + slope[1] * y as f64;
            if slope[2] != 0.0 {
                let (one, other) = ((-1.0 - offset) / slope[2], (1.0 - offset) / slope[2]);
                (first, last) = (one.min(other).max(first), one.max(other).min(last));
            } else if offset.abs() > 1.0 {
                return 0..0;
            }
        }
        if first > last { 0..0 } else { first.ceil() as usize..last as usize + 1 }
    }
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

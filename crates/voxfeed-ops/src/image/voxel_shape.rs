//! The proportions of a voxel in the world, which keep rotations rigid and distances true.

use std::array::from_fn;

use glam::{DMat3, DVec3};
use voxfeed_kernels::warp::AffineMap;

/// Sides that differ by less than this share are taken for equal, since metadata rounds them.
const TOLERANCE: f64 = 1e-6;

/// The dot products of a voxel's ZYX sides. They leave out how it is turned, which no step needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct VoxelShape(DMat3);

impl VoxelShape {
    pub const CUBE: Self = Self(DMat3::IDENTITY);

    /// The shape of a voxel with these ZYX sides. A side without a length, as across a 2D array, is
    /// taken to be as long as the shortest.
    pub fn of_sides(sides: [[f64; 3]; 3]) -> Self {
        let sides = sides.map(DVec3::from);
        let has_length = |side: &DVec3| side.length_squared().is_normal();
        let shortest =
            sides.into_iter().filter(has_length).map(DVec3::length).fold(f64::MAX, f64::min);
        Self::of_products(from_fn(|row| {
            from_fn(|column| match has_length(&sides[row]) && has_length(&sides[column]) {
                true => (sides[row] / shortest).dot(sides[column] / shortest),
                false => f64::from(row == column),
            })
        }))
    }

    /// The shape whose sides have these dot products. Products that no voxel has give a cube.
    pub fn of_products(products: [[f64; 3]; 3]) -> Self {
        let matrix = DMat3::from_cols_array_2d(&products);
        let matrix = matrix / matrix.diagonal().min_element();
        let is_solid = matrix.determinant() > TOLERANCE * matrix.diagonal().element_product();
        let is_cube = matrix.abs_diff_eq(DMat3::IDENTITY, TOLERANCE);
        if is_solid && !is_cube { Self(matrix) } else { Self::CUBE }
    }

    pub fn products(self) -> [[f64; 3]; 3] {
        self.0.to_cols_array_2d()
    }

    /// The voxel shape of a grid whose voxel `p` lies at `source.apply(p)` among these.
    pub fn through(self, source: AffineMap) -> Self {
        let [z, y, x, _] = source.columns();
        let linear = DMat3::from_cols_array_2d(&[z, y, x]);
        Self::of_products((linear.transpose() * self.0 * linear).to_cols_array_2d())
    }

    /// The voxel shape of a grid of the lengths `to`, which covers the same space as these voxels
    /// do in `from`.
    pub fn regridded(self, from: [usize; 3], to: [usize; 3]) -> Self {
        // Halving rounds an odd length up, and yet just doubles the voxel.
        let ratio = |axis: usize| match (from[axis], to[axis]) {
            (from, to) if from > 1 && to == from.div_ceil(2) => 2.0,
            (from, to) => from.max(1) as f64 / to.max(1) as f64,
        };
        if from == to { self } else { self.through(AffineMap::scale(from_fn(ratio))) }
    }

    /// The part of the shape that counts in an array of `rank` axes.
    fn within(self, rank: usize) -> Self {
        let [_, [_, yy, yx], [_, _, xx]] = self.products();
        match rank {
            2 => Self::of_products([[yy.min(xx), 0.0, 0.0], [0.0, yy, yx], [0.0, yx, xx]]),
            _ => self,
        }
    }

    /// The ZYX lengths of the sides in an array of `rank` axes, in units of the shortest.
    pub fn sides(self, rank: usize) -> [f64; 3] {
        self.within(rank).0.diagonal().to_array().map(f64::sqrt)
    }

    /// What `motion`, a linear map of the world, does to voxel indices. The world's axes are the
    /// array's.
    pub fn in_voxels(self, motion: AffineMap, rank: usize) -> AffineMap {
        let own = self.within(rank);
        if own == Self::CUBE {
            return motion;
        }
        // Cholesky's factor, which keeps x along x and a slice in its plane.
        let [[zz, zy, zx], [_, yy, yx], [_, _, xx]] = own.products();
        let x = xx.sqrt();
        let y = (yy - yx * yx / xx).sqrt();
        let z_along_y = (zy - zx * yx / xx) / y;
        let z = (zz - z_along_y * z_along_y - zx * zx / xx).sqrt();
        let to_world = AffineMap::linear([[z, 0.0, 0.0], [z_along_y, y, 0.0], [zx / x, yx / x, x]]);
        to_world.inverse() * motion * to_world
    }
}

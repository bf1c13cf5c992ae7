//! Where voxels lie in the world.

use std::array::from_fn;

use glam::{DMat3, DVec3};

const UPRIGHT: [[f64; 3]; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

/// An affine map from ZYX voxel indices to ZYX positions.
///
/// If it [is upright](Self::is_upright), the centre of voxel `i` lies at `offset + i · step`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Placement {
    /// A voxel's size. It is negative where an upright axis runs backwards, as a map's rows do.
    pub step: [f64; 3],
    /// The centre of the first voxel.
    pub offset: [f64; 3],
    /// For each axis of the array, the unit vector that its steps are taken along.
    pub directions: [[f64; 3]; 3],
}

impl Placement {
    /// The placement that puts voxel `i` at `i`.
    pub const IDENTITY: Self = Self::upright([1.0; 3], [0.0; 3]);

    /// The placement that puts voxel `i` at `offset + i · step`.
    pub const fn upright(step: [f64; 3], offset: [f64; 3]) -> Self {
        Self { step, offset, directions: UPRIGHT }
    }

    /// The placement that puts voxel `[k, j, i]` at `offset + k·axes[0] + j·axes[1] + i·axes[2]`.
    pub fn new(axes: [[f64; 3]; 3], offset: [f64; 3]) -> Self {
        let matrix = DMat3::from_cols_array_2d(&axes);
        if matrix == DMat3::from_diagonal(matrix.diagonal()) {
            return Self::upright(matrix.diagonal().into(), offset);
        }
        let axes = axes.map(DVec3::from);
        let directions = axes.map(|axis| axis.normalize_or_zero().into());
        Self { step: axes.map(DVec3::length), offset, directions }
    }

    /// Whether each axis of the array runs along the same axis of the world.
    pub fn is_upright(&self) -> bool {
        self.directions == UPRIGHT
    }

    /// The vector from a voxel to the next, along each axis of the array.
    pub fn axes(&self) -> [[f64; 3]; 3] {
        from_fn(|axis| self.directions[axis].map(|part| part * self.step[axis]))
    }

    /// Where a fractional voxel index lies.
    pub fn position_of(&self, index: [f64; 3]) -> [f64; 3] {
        let moved = DMat3::from_cols_array_2d(&self.axes()) * DVec3::from(index);
        (DVec3::from(self.offset) + moved).into()
    }

    /// The fractional voxel index of a position.
    pub fn index_of(&self, position: [f64; 3]) -> [f64; 3] {
        self.in_voxels(from_fn(|axis| position[axis] - self.offset[axis]))
    }

    /// Converts a vector between two positions into voxels.
    pub fn in_voxels(&self, mut vector: [f64; 3]) -> [f64; 3] {
        if !self.is_upright() {
            vector = (DMat3::from_cols_array_2d(&self.directions).inverse() * DVec3::from(vector))
                .into();
        }
        from_fn(|axis| vector[axis] / self.step[axis])
    }

    /// The map from this placement's voxel indices to those of `other`.
    #[must_use]
    pub fn relative_to(self, other: Self) -> Self {
        Self::new(self.axes().map(|axis| other.in_voxels(axis)), other.index_of(self.offset))
    }

    /// The placement of another array, whose voxel indices `frame` maps to this one's.
    #[must_use]
    pub fn of_frame(self, frame: Self) -> Self {
        let to_world = DMat3::from_cols_array_2d(&self.axes());
        let axes = frame.axes().map(|axis| (to_world * DVec3::from(axis)).into());
        Self::new(axes, self.position_of(frame.offset))
    }

    /// This placement's rows and columns, in a slice at z = 0.
    #[must_use]
    pub fn flattened(self) -> Self {
        let [_, rows, columns] = self.axes().map(|[_, y, x]| [0.0, y, x]);
        Self::new([UPRIGHT[0], rows, columns], [0.0, self.offset[1], self.offset[2]])
    }

    /// A voxel's volume. It is negative if the map mirrors, and 0 if it flattens.
    pub(crate) fn determinant(&self) -> f64 {
        DMat3::from_cols_array_2d(&self.axes()).determinant()
    }

    /// The place that GDAL's six numbers give. They start at the first pixel's corner.
    pub(crate) fn of_geotransform([x, a, b, y, c, d]: [f64; 6]) -> Self {
        let centre = [0.0, y + (c + d) / 2.0, x + (a + b) / 2.0];
        Self::new([[1.0, 0.0, 0.0], [0.0, d, b], [0.0, c, a]], centre)
    }

    /// GDAL's six numbers for its rows and columns.
    pub(crate) fn geotransform(self) -> [f64; 6] {
        let ([_, [_, d, b], [_, c, a]], [_, y, x]) = (self.axes(), self.offset);
        [x - (a + b) / 2.0, a, b, y - (c + d) / 2.0, c, d]
    }

    /// This placement in a unit that is `factor` times as small.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        let scale = |values: [f64; 3]| values.map(|value| value * factor);
        Self { step: scale(self.step), offset: scale(self.offset), ..self }
    }

    /// This placement for a 2D array, whose one slice is at z = 0.
    #[must_use]
    pub fn in_plane(mut self) -> Self {
        (self.step[0], self.offset[0]) = (1.0, 0.0);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turned_placement_finds_its_voxels_again() {
        let turned = Placement::new([[2.0, 0.0, 0.0], [0.0, 3.0, 4.0], [0.0, -8.0, 6.0]], [1.0; 3]);
        assert_eq!(turned.step, [2.0, 5.0, 10.0]);
        let position = DVec3::from(turned.position_of([1.0, 2.0, 3.0]));
        assert!(position.abs_diff_eq(DVec3::new(3.0, -17.0, 27.0), 1e-12));
        let index = DVec3::from(turned.index_of(position.into()));
        assert!(index.abs_diff_eq(DVec3::new(1.0, 2.0, 3.0), 1e-12));
    }
}

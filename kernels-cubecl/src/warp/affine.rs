use std::ops::Mul;

use glam::{DAffine3, DMat3, DVec3};

/// An affine map of ZYX positions: `matrix · position + offset`. In `a * b`, `b` comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AffineMap(DAffine3);

impl AffineMap {
    /// The map that leaves every position as it is.
    pub const IDENTITY: Self = Self(DAffine3::IDENTITY);

    /// The map with these rows of its matrix, and no offset.
    pub fn linear(rows: [[f64; 3]; 3]) -> Self {
        Self(DAffine3::from_mat3(DMat3::from_cols_array_2d(&rows).transpose()))
    }

    /// The map that adds `offset`.
    pub fn shift(offset: [f64; 3]) -> Self {
        Self(DAffine3::from_translation(offset.into()))
    }

    /// The map that multiplies each coordinate by its factor.
    pub fn scale(factors: [f64; 3]) -> Self {
        Self(DAffine3::from_scale(factors.into()))
    }

    /// The rotation about `axis`, where z is 0. About z, a positive angle turns y towards x.
    ///
    /// # Panics
    ///
    /// If `axis` is more than 2.
    pub fn rotation(axis: usize, radians: f64) -> Self {
        Self(DAffine3::from_axis_angle(DVec3::AXES[axis], radians))
    }

    /// This map between the centres of two grids: from one of shape `from` to one of shape `to`.
    #[must_use]
    pub fn centred(self, from: [usize; 3], to: [usize; 3]) -> Self {
        let centre = |shape: [usize; 3], sign: f64| {
            Self::shift(shape.map(|length| sign * (length as f64 - 1.0) / 2.0))
        };
        centre(to, 1.0) * self * centre(from, -1.0)
    }

    /// The map that undoes this one. It is not finite if there is none.
    #[must_use]
    pub fn inverse(self) -> Self {
        Self(self.0.inverse())
    }

    /// Where `position` goes.
    pub fn apply(self, position: [f64; 3]) -> [f64; 3] {
        self.0.transform_point3(position.into()).into()
    }

    /// The matrix's columns, and then the offset.
    pub fn columns(self) -> [[f64; 3]; 4] {
        self.0.to_cols_array_2d()
    }
}

impl Mul for AffineMap {
    type Output = Self;

    fn mul(self, first: Self) -> Self {
        Self(self.0 * first.0)
    }
}

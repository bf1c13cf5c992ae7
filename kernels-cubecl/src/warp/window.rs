//! The host's side of a [`Resize`](super::Resize): which voxels each index takes.

use std::array::from_fn;

use super::AffineMap;

/// A box of the input that is stretched onto a box of the output.
///
/// A box is its start and its end along z, y and x. They count from the array's corner, so voxel
/// `i` spans from `i` to `i + 1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    from: [[f64; 2]; 3],
    to: [[f64; 2]; 3],
}

/// The voxels along one axis that an index of the output takes. All lie within the input.
#[derive(Clone, Copy, Default)]
pub(super) struct Taps {
    pub nearest: usize,
    pub first: usize,
    /// This is 0 for an index outside the window.
    pub count: usize,
    /// Where the first tap lies under the tent, which spans from -1 to 1.
    pub place: f64,
}

impl Window {
    /// Stretches the box of `size` voxels at `origin` over all of an `output`. All three are ZYX.
    pub fn new(origin: [usize; 3], size: [usize; 3], output: [usize; 3]) -> Self {
        Self {
            from: from_fn(|axis| [0.0, size[axis] as f64].map(|it| it + origin[axis] as f64)),
            to: output.map(|length| [0.0, length as f64]),
        }
    }

    /// The window that puts the output back where it came from.
    #[must_use]
    pub fn inverse(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    /// This window, which goes from and to the ZYX lengths in `grids`, for arrays that cover the
    /// same space with their `own` lengths.
    #[must_use]
    pub fn regridded(self, grids: [[usize; 3]; 2], own: [[usize; 3]; 2]) -> Self {
        let scaled = |side: usize, ends: [[f64; 2]; 3]| {
            from_fn(|axis| match own.map(|lengths| lengths[axis]) {
                [1, 1] => [0.0, 1.0],
                own => ends[axis].map(|end| end * own[side] as f64 / grids[side][axis] as f64),
            })
        };
        Self { from: scaled(0, self.from), to: scaled(1, self.to) }
    }

    /// Whether the window reaches over all of an `output` of these ZYX lengths.
    pub fn covers(self, output: [usize; 3]) -> bool {
        self.to == output.map(|length| [0.0, length as f64])
    }

    /// The map from the output's voxel indices to the input's.
    pub fn source(self) -> AffineMap {
        let corner = |ends: [[f64; 2]; 3]| AffineMap::shift(ends.map(|[start, _]| start - 0.5));
        let steps = AffineMap::scale(from_fn(|axis| self.step(axis)));
        corner(self.from) * steps * corner(self.to).inverse()
    }

    /// How many of the input's voxels one of the output's spans.
    fn step(self, axis: usize) -> f64 {
        let length = |[start, end]: [f64; 2]| end - start;
        length(self.from[axis]) / length(self.to[axis])
    }

    /// The tent's half width, in the input's voxels. It widens only where the axis shrinks.
    pub(super) fn radius(self, axis: usize) -> f64 {
        self.step(axis).max(1.0)
    }

    /// The taps of each index along `axis`, for an input and an output of these lengths.
    pub(super) fn taps(
        self,
        axis: usize,
        [input, output]: [usize; 2],
    ) -> impl Iterator<Item = Taps> {
        let ([start, end], to) = (self.from[axis], self.to[axis]);
        let (step, radius) = (self.step(axis), self.radius(axis));
        let last = (end.ceil() as usize).min(input).saturating_sub(1);
        let voxel = move |place: f64| (place as usize).max(start as usize).min(last);
        // Pillow adds up its steps, and the rounding of that sum breaks its ties.
        let mut sum = None;
        (0..output).map(move |index| {
            let own = index as f64 + 0.5;
            if !(to[0]..to[1]).contains(&own) {
                return Taps::default();
            }
            let centre = start + (own - to[0]) * step;
            let nearest = voxel(*sum.insert(sum.map_or(centre, |sum| sum + step)));
            let first = voxel(centre - radius + 0.5);
            let count = voxel((centre + radius - 1.5).ceil()).saturating_sub(first) + 1;
            Taps { nearest, first, count, place: (first as f64 + 0.5 - centre) / radius }
        })
    }
}

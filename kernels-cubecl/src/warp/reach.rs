//! Where in its input a box of a route's output can come from, as far as the host can tell.

use std::array::from_fn;

use super::{AffineMap, Stage};
use crate::Border;

/// Bounds on where in a route's input a box of its output comes from.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// The box's middle and half its lengths, from its first voxel to its last.
    middle: [f64; 3],
    half: [f64; 3],
    /// Each position lies within `slack` of what `map` makes of its voxel.
    map: AffineMap,
    slack: [f64; 3],
    is_affine: bool,
}

impl Reach {
    /// Follows the box of `shape` at `origin` of a sample's output back through `stages` and their borders.
    ///
    /// # Panics
    ///
    /// If a stage has no such `sample`.
    pub fn of(stages: &[Stage], sample: usize, origin: [usize; 3], shape: [usize; 3]) -> Self {
        let half = shape.map(|length| length.saturating_sub(1) as f64 / 2.0);
        let middle = from_fn(|axis| origin[axis] as f64 + half[axis]);
        let start =
            Self { middle, half, map: AffineMap::IDENTITY, slack: [0.0; 3], is_affine: true };
        stages.iter().rev().fold(start, |reach, stage| reach.through(stage, sample))
    }

    /// The map that gives every position, unless a displacement or a border has moved some.
    pub fn affine(&self) -> Option<AffineMap> {
        self.is_affine.then_some(self.map)
    }

    /// The least and the greatest position along each axis.
    pub fn bounds(&self) -> [[f64; 3]; 2] {
        let (centre, half) = (self.map.apply(self.middle), stretched(self.map, self.half));
        [-1.0, 1.0]
            .map(|sign| from_fn(|axis| centre[axis] + sign * (half[axis] + self.slack[axis])))
    }

    fn through(mut self, stage: &Stage, sample: usize) -> Self {
        let (map, displacement) = stage.bound(sample);
        self.map = map * self.map;
        self.slack = stretched(map, self.slack).map(|slack| slack + displacement);
        self.is_affine &= displacement == 0.0;
        let Some(border) = stage.border else { return self };

        let [low, high] = self.bounds();
        let [before, after] = stage.margins.get(sample).copied().unwrap_or_default();
        for axis in 0..3 {
            let first = -f64::from(before[axis]);
            let last = stage.input[axis].saturating_sub(1) as f64 + f64::from(after[axis]);
            let (low, high) = (low[axis], high[axis]);
            if low >= first && high <= last {
                continue;
            }
            // A mirror sends a position back at most as far as it lies beyond.
            let (least, most) = match border {
                Border::Nearest | Border::Constant => (low, high),
                Border::Reflect | Border::Mirror => {
                    (low.min(2.0 * last - high), high.max(2.0 * first - low))
                }
                Border::Wrap => (first, last),
            };
            let [least, most] = [least, most].map(|end| end.clamp(first, last));
            let only =
                |value: f64, others: f64| from_fn(|it| if it == axis { value } else { others });
            self.map = AffineMap::shift(only(least.midpoint(most), 0.0))
                * AffineMap::scale(only(0.0, 1.0))
                * self.map;
            (self.slack[axis], self.is_affine) = ((most - least) / 2.0, false);
        }
        self
    }
}

/// The half-widths of a box that holds what `map` makes of a box with these.
fn stretched(map: AffineMap, half_widths: [f64; 3]) -> [f64; 3] {
    let columns = map.columns();
    from_fn(|axis| (0..3).map(|column| columns[column][axis].abs() * half_widths[column]).sum())
}

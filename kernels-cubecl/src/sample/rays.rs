//! Positions that follow no lattice: a ray for each pixel of an image, with a layer at each step.

use std::{array::from_fn, iter};

use super::{BrickRange, BrickShape, Interpolation, lattice::MAX_COORDINATE};
use crate::{Error, Result};

/// Positions are fixed-point. Two of the longest bricks, of 256 voxels, then fit in 31 bits.
pub(super) const RAY_FRACTION_BITS: u32 = 22;
const ONE: i64 = 1 << RAY_FRACTION_BITS;
const TILE_PIXELS: usize = 256;

/// The positions of one pixel's layers: layer `k` lies at `start + k·step`, in ZYX voxel
/// coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula explains the fields")]
pub struct Ray {
    pub start: [f64; 3],
    pub step: [f64; 3],
}

/// The rays of a band of an image's rows. As with a [`Lattice`](super::Lattice), the host knows exactly
/// which voxels the device will read.
#[derive(Clone, Debug)]
pub struct Rays {
    layers: usize,
    top: usize,
    columns: usize,
    /// Fixed-point numbers, held in floats because those vectorise everywhere. NaN is a hole.
    /// Without blending the kernel rounds down, so these then include half a voxel.
    starts: Vec<[f64; 3]>,
    /// Empty if there is one layer.
    steps: Vec<[f64; 3]>,
    pub(super) blends: bool,
}

/// A box of layers, rows and columns that reads at most two bricks along each axis.
#[derive(Clone, Copy, Debug)]
pub struct RayTile<'a> {
    pub(super) rays: &'a Rays,
    pub(super) offset: [usize; 3],
    pub(super) shape: [usize; 3],
    pub(super) brick: BrickShape,
    bricks: BrickRange,
}

impl Rays {
    /// The number of rows in a band, whose rays stay in the processor's cache while they are cut
    /// into tiles.
    pub const BAND_ROWS: usize = 16;

    /// An empty band for an image of `layers` and `columns`.
    pub fn new(layers: usize, columns: usize, interpolation: Interpolation) -> Self {
        let blends = interpolation == Interpolation::Linear;
        Self { layers, top: 0, columns, starts: Vec::new(), steps: Vec::new(), blends }
    }

    /// Whether any pixel of the band has no ray.
    pub fn has_holes(&self) -> bool {
        self.starts.iter().any(|start| start[0].is_nan())
    }

    /// Drops all rays, to start on the band whose first row is `top`.
    pub fn restart(&mut self, top: usize) {
        self.top = top;
        self.starts.clear();
        self.steps.clear();
    }

    /// Adds the next pixels in C order: each a ray, or `None` for a hole.
    ///
    /// # Errors
    ///
    /// If a position is not finite, or not within ±2^30. The band is then empty.
    #[inline]
    pub fn extend(&mut self, rays: impl Iterator<Item = Option<Ray>>) -> Result<()> {
        let rounding = if self.blends { 0.0 } else { (ONE / 2) as f64 };
        let last_layer = self.layers.saturating_sub(1) as f64;
        let mut stray = None;
        let mut fixed = |position: [f64; 3]| {
            if !position.iter().fold(true, |all, value| all & (value.abs() <= MAX_COORDINATE)) {
                stray = Some(position);
                return [f64::NAN; 3];
            }
            position.map(|value| round(value * ONE as f64))
        };
        if self.layers <= 1 {
            let start = |ray: Option<Ray>| ray.map_or([f64::NAN; 3], |ray| fixed(ray.start));
            self.starts.extend(rays.map(start).map(|start| start.map(|value| value + rounding)));
        } else {
            for ray in rays {
                let [start, step] = ray.map_or([[f64::NAN; 3]; 2], |Ray { start, step }| {
                    fixed(from_fn(|dim| start[dim] + step[dim] * last_layer));
                    // Within this limit too, products of steps and layers are exact.
                    fixed(step.map(|step| step * last_layer));
                    [fixed(start), fixed(step)]
                });
                self.starts.push(start.map(|value| value + rounding));
                self.steps.push(step);
            }
        }
        stray.map_or(Ok(()), |position| {
            self.restart(self.top);
            Err(Error::Position { position }.limit_if_finite(&position))
        })
    }

    /// Cuts all whole rows into tiles, halving them wherever they span too many bricks.
    pub fn tiles(&self, brick: BrickShape) -> impl Iterator<Item = RayTile<'_>> {
        let rows = if self.layers == 0 {
            0
        } else {
            self.starts.len().checked_div(self.columns).unwrap_or(0)
        };
        let height = rows.clamp(1, Self::BAND_ROWS);
        let width = TILE_PIXELS / height;
        let mut boxes = (0..rows).step_by(height).flat_map(move |y| {
            let shape =
                move |x: usize| [self.layers, height.min(rows - y), width.min(self.columns - x)];
            (0..self.columns).step_by(width).map(move |x| ([0, y, x], shape(x)))
        });
        let mut halves = Vec::new();
        iter::from_fn(move || {
            loop {
                let (offset, mut shape) = halves.pop().or_else(|| boxes.next())?;
                let mut tile = RayTile {
                    rays: self,
                    offset,
                    shape,
                    brick,
                    bricks: BrickRange { first: [0; 3], count: [0; 3] },
                };
                let Some(axis) = tile.measure() else { return Some(tile) };
                let (mut rest_offset, mut rest_shape) = (offset, shape);
                shape[axis] /= 2;
                rest_offset[axis] += shape[axis];
                rest_shape[axis] -= shape[axis];
                halves.extend([(rest_offset, rest_shape), (offset, shape)]);
            }
        })
    }
}

/// Where floats step by 1.
pub(super) const WHOLE: f64 = (1u64 << 52) as f64;

/// Rounds to the nearest whole number, within ±2^52. `f64::round` is a call where SSE4 cannot be
/// assumed.
#[inline]
fn round(value: f64) -> f64 {
    let shift = WHOLE.copysign(value);
    value + shift - shift
}

impl RayTile<'_> {
    /// The smallest box of bricks that holds every voxel that is read. It is empty if all are holes.
    pub fn bricks(&self) -> BrickRange {
        self.bricks
    }

    /// The tile's first layer, row and column in the image.
    pub(super) fn corner(&self) -> [usize; 3] {
        let [layer, row, column] = self.offset;
        [layer, self.rays.top + row, column]
    }

    /// For each row, its pixels' starts in the image's first layer, and their steps if there are more layers.
    pub(super) fn rows(&self) -> impl Iterator<Item = [&[[f64; 3]]; 2]> {
        let (Rays { columns, starts, steps, .. }, [_, top, left]) = (self.rays, self.offset);
        (top..top + self.shape[1]).map(move |row| {
            let pixels = row * columns + left..row * columns + left + self.shape[2];
            [&starts[pixels.clone()], steps.get(pixels).unwrap_or_default()]
        })
    }

    /// Finds the tile's bricks. If there are too many, returns the axis to halve it along.
    fn measure(&mut self) -> Option<usize> {
        let (mut low, mut high, mut thickness) = ([f64::MAX; 3], [f64::MIN; 3], 0.0);
        // These comparisons are false for a hole.
        let mut include = |at: [f64; 3]| {
            low = from_fn(|dim| if at[dim] < low[dim] { at[dim] } else { low[dim] });
            high = from_fn(|dim| if at[dim] > high[dim] { at[dim] } else { high[dim] });
        };
        let [first_layer, last_layer] =
            [self.offset[0], self.offset[0] + self.shape[0] - 1].map(|at| at as f64);
        for [starts, steps] in self.rows() {
            if steps.is_empty() {
                starts.iter().copied().for_each(&mut include);
            }
            for (start, step) in starts.iter().zip(steps) {
                include(from_fn(|dim| start[dim] + step[dim] * first_layer));
                include(from_fn(|dim| start[dim] + step[dim] * last_layer));
                thickness = step.iter().fold(thickness, |most, step| step.abs().max(most));
            }
        }
        if low[0] > high[0] {
            return None;
        }

        let [low, high] = [low, high].map(|bound| bound.map(|value| value as i64));
        let thickness = (thickness * (last_layer - first_layer)) as i64;
        let rounding_up = if self.rays.blends { ONE - 1 } else { 0 };
        let brick_at =
            |dim: usize, position: i64| position >> (RAY_FRACTION_BITS + self.brick.log2[dim]);
        let first: [i64; 3] = from_fn(|dim| brick_at(dim, low[dim]));
        let count =
            from_fn(|dim| (brick_at(dim, high[dim] + rounding_up) - first[dim]) as usize + 1);
        self.bricks = BrickRange { first, count };
        let too_long = (0..3).find(|&dim| count[dim] > 2)?;
        let [_, rows, columns] = self.shape;
        let is_thick = 2 * thickness >= high[too_long] - low[too_long];
        Some(if is_thick || rows * columns == 1 {
            0
        } else if rows > columns {
            1
        } else {
            2
        })
    }
}

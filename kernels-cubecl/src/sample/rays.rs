//! Positions that follow no lattice: a ray for each pixel of an image, with a layer at each step.

use std::{array::from_fn, iter};

use super::{BrickRange, BrickShape, Interpolation, lattice::MAX_COORDINATE};
use crate::{Error, Result};

/// Positions are fixed-point. Two of the longest bricks, of 256 voxels, then fit in 31 bits.
pub(super) const RAY_FRACTION_BITS: u32 = 22;
const ONE: i64 = 1 << RAY_FRACTION_BITS;
/// Where a pixel is a hole, in place of its start.
const HOLE: [i64; 3] = [i64::MIN; 3];
const TILE_PIXELS: usize = 256;
const TILE_ROWS: usize = 16;

/// Layer `k` of a pixel lies at `start + k·step`, in ZYX voxel coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula explains the fields")]
pub struct Ray {
    pub start: [f64; 3],
    pub step: [f64; 3],
}

/// The rays of an image's pixels. As with a [`Lattice`](super::Lattice), the host knows exactly
/// which voxels the device will read.
#[derive(Clone, Debug)]
pub struct Rays {
    layers: usize,
    columns: usize,
    /// Without blending the kernel rounds down, so these then include half a voxel.
    starts: Vec<[i64; 3]>,
    /// Empty if there is one layer.
    steps: Vec<[i64; 3]>,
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
    /// Room for the rays of `[layers, rows, columns]`.
    pub fn new([layers, rows, columns]: [usize; 3], interpolation: Interpolation) -> Self {
        Self {
            layers,
            columns,
            starts: Vec::with_capacity(rows * columns),
            steps: Vec::with_capacity(if layers > 1 { rows * columns } else { 0 }),
            blends: interpolation == Interpolation::Linear,
        }
    }

    /// Adds the next pixel in C order: a ray within ±2^30, or `None` for a hole.
    #[inline]
    pub fn push(&mut self, ray: Option<Ray>) -> Result<()> {
        let Ray { start, step } = ray.unwrap_or(Ray { start: [0.0; 3], step: [0.0; 3] });
        let rounding = if self.blends { 0 } else { ONE / 2 };
        let fixed_start = fixed(start)?.map(|value| value + rounding);
        if self.layers > 1 {
            fixed(from_fn(|dim| start[dim] + step[dim] * (self.layers - 1) as f64))?;
            self.steps.push(fixed(step)?);
        }
        self.starts.push(if ray.is_some() { fixed_start } else { HOLE });
        Ok(())
    }

    /// Cuts all whole rows into tiles, halving them wherever they span too many bricks.
    pub fn tiles(&self, brick: BrickShape) -> impl Iterator<Item = RayTile<'_>> {
        let rows = if self.layers == 0 {
            0
        } else {
            self.starts.len().checked_div(self.columns).unwrap_or(0)
        };
        let height = rows.clamp(1, TILE_ROWS);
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

#[inline]
fn fixed(position: [f64; 3]) -> Result<[i64; 3]> {
    if !position.iter().all(|value| value.abs() <= MAX_COORDINATE) {
        return Err(Error::Position { position });
    }
    Ok(position.map(|value| (value * ONE as f64 + 0.5f64.copysign(value)) as i64))
}

impl RayTile<'_> {
    /// The smallest box of bricks that holds every voxel that is read. It is empty if all are holes.
    pub fn bricks(&self) -> BrickRange {
        self.bricks
    }

    /// Visits each pixel's position in the tile's first layer and its step, or `None` for a hole.
    #[inline]
    pub(super) fn for_each_ray(&self, mut visit: impl FnMut(Option<[[i64; 3]; 2]>)) {
        let Rays { columns, starts, steps, .. } = self.rays;
        let [layer, top, left] = self.offset;
        for row in top..top + self.shape[1] {
            let first = row * columns + left;
            for (at, &start) in (first..).zip(&starts[first..][..self.shape[2]]) {
                visit((start[0] != HOLE[0]).then(|| match steps.get(at) {
                    Some(&step) => [from_fn(|dim| start[dim] + step[dim] * layer as i64), step],
                    None => [start, [0; 3]],
                }));
            }
        }
    }

    /// Finds the tile's bricks. If there are too many, returns the axis to halve it along.
    fn measure(&mut self) -> Option<usize> {
        let (mut low, mut high, mut thickness) = ([i64::MAX; 3], [i64::MIN; 3], 0);
        let last_layer = self.shape[0] as i64 - 1;
        self.for_each_ray(|ray| {
            let Some([start, step]) = ray else { return };
            for dim in 0..3 {
                (low[dim], high[dim]) = (low[dim].min(start[dim]), high[dim].max(start[dim]));
                if last_layer > 0 {
                    let end = start[dim] + step[dim] * last_layer;
                    (low[dim], high[dim]) = (low[dim].min(end), high[dim].max(end));
                    thickness = thickness.max((end - start[dim]).abs());
                }
            }
        });
        if low[0] > high[0] {
            return None;
        }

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

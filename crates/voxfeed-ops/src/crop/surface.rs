//! Where the pixels of a flattened surface lie in a volume.

use std::ops::Range;

use glam::{DMat3, DVec3, Vec3};
use itertools::iproduct;
use voxfeed_io::{Placement, Surface};
use voxfeed_kernels::sample::{Ray, Rays};

use crate::Result;

/// The layers in which a surface is sampled: copies of it, moved along its normal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layers {
    pub(crate) count: usize,
    first: f64,
    pub(crate) step: f64,
}

impl Layers {
    /// `count` layers, at the distances `first`, `first + step` and so on from the surface.
    pub const fn new(count: usize, first: f64, step: f64) -> Self {
        Self { count, first, step }
    }

    /// `count` layers `step` apart, with the surface in their middle.
    pub const fn centred(count: usize, step: f64) -> Self {
        Self::new(count, step * (1.0 - count as f64) / 2.0, step)
    }
}

/// Some pixels of a surface, with their layers.
#[derive(Clone, Debug)]
pub(crate) struct SurfaceWindow {
    pub surface: Surface,
    pub origin: [i64; 2],
    pub layers: Layers,
}

/// Between which two grid lines a pixel lies. On a line both are that line, so that a hole beside
/// it does not count.
#[derive(Clone, Copy)]
struct Between {
    lines: [usize; 2],
    weight: f64,
}

impl SurfaceWindow {
    /// Visits the rays of `shape` pixels a band at a time, moved into the voxels of `placement`.
    pub fn trace(
        &self,
        shape: [usize; 2],
        placement: Placement,
        mut rays: Rays,
        mut visit: impl FnMut(&Rays) -> Result<()>,
    ) -> Result<()> {
        let Layers { count, first, step } = self.layers;
        let [(rows, row_lines), (columns, column_lines)] =
            [0, 1].map(|axis| self.locate(axis, shape[axis]));
        let has_normals = count > 1 || first != 0.0;
        let grid = |value: &dyn Fn(usize, usize) -> DVec3| -> Vec<DVec3> {
            iproduct!(row_lines.clone(), column_lines.clone())
                .map(|(row, column)| value(row, column))
                .collect()
        };
        let points = grid(&|row, column| self.point(row, column));
        let normals =
            if has_normals { grid(&|row, column| self.normal(row, column)) } else { Vec::new() };
        let (offset, per_voxel) =
            (DVec3::from(placement.offset), DVec3::from(placement.step).recip());
        let turn = DMat3::from_cols_array_2d(&placement.directions).inverse();
        let is_upright = placement.is_upright();
        let in_voxels =
            |way: DVec3| <[f64; 3]>::from(if is_upright { way } else { turn * way } * per_voxel);

        let (mut row_points, mut row_normals) = (Vec::new(), Vec::new());
        let mut add_row = |row: Option<Between>, rays: &mut Rays| {
            let Some(row) = row else { return rays.extend(columns.iter().map(|_| None)) };
            for (grid, line) in [(&points, &mut row_points), (&normals, &mut row_normals)] {
                let [above, below] = row.lines.map(|line| {
                    grid.iter().skip(line * column_lines.len()).take(column_lines.len())
                });
                line.clear();
                line.extend(above.zip(below).map(|(above, below)| above.lerp(*below, row.weight)));
            }
            rays.extend(columns.iter().map(
                // As a call, this returns each ray through memory, and reading it back stalls.
                #[inline(always)]
                |column| {
                    let Between { lines: [left, right], weight } = (*column)?;
                    let along = |line: &[DVec3]| line[left].lerp(line[right], weight);
                    let point = Some(along(&row_points)).filter(|point| !point.x.is_nan())?;
                    if !has_normals {
                        return Some(Ray { start: in_voxels(point - offset), step: [0.0; 3] });
                    }
                    let normal = along(&row_normals).try_normalize()?;
                    let start = in_voxels(point + normal * first - offset);
                    Some(Ray { start, step: in_voxels(normal * step) })
                },
            ))
        };
        for (number, band) in rows.chunks(Rays::BAND_ROWS).enumerate() {
            rays.restart(number * Rays::BAND_ROWS);
            band.iter().try_for_each(|&row| add_row(row, &mut rays))?;
            visit(&rays)?;
        }
        Ok(())
    }

    /// Where each pixel along `axis` lies, counted from the first of the grid lines that they need.
    fn locate(&self, axis: usize, pixels: usize) -> (Vec<Option<Between>>, Range<usize>) {
        let last_line = self.surface.grid_shape()[axis] as f64 - 1.0;
        let index =
            |pixel: usize| (self.origin[axis] as f64 + pixel as f64) * self.surface.scale()[axis];
        let first_line = index(0).max(0.0) as usize;
        let between = |index: f64| Between {
            lines: [index as usize - first_line, index.ceil() as usize - first_line],
            weight: index.fract(),
        };
        let pixels: Vec<_> = (0..pixels)
            .map(index)
            .map(|index| (0.0..=last_line).contains(&index).then(|| between(index)))
            .collect();
        let lines = pixels.iter().flatten().next_back().map_or(0, |last| last.lines[1] + 1);
        (pixels, first_line..first_line + lines)
    }

    /// The position at a point of the grid. It is NaN for a hole, and outside the grid.
    fn point(&self, row: usize, column: usize) -> DVec3 {
        let [rows, columns] = self.surface.grid_shape();
        if row < rows && column < columns {
            Vec3::from(self.surface.points()[row * columns + column]).as_dvec3()
        } else {
            DVec3::NAN
        }
    }

    /// The unit normal at a point of the grid, or zero where its neighbours do not give one.
    fn normal(&self, row: usize, column: usize) -> DVec3 {
        let centre = self.point(row, column);
        // A central difference, which is one-sided beside a hole or an edge.
        let or_centre = |point: DVec3| if point.is_nan() { centre } else { point };
        let along_u = or_centre(self.point(row, column + 1))
            - or_centre(self.point(row, column.wrapping_sub(1)));
        let along_v = or_centre(self.point(row + 1, column))
            - or_centre(self.point(row.wrapping_sub(1), column));
        // ZYX is XYZ mirrored, which reverses a cross product.
        along_v.cross(along_u).normalize_or_zero()
    }
}

//! A triangle as a voxel sees it, on the device.

use voxfeed::cubecl::{self, prelude::*};

/// XYZ, and 0.
type Point = Vector<f32, Const<4>>;

/// Its corners, with the voxel at the origin.
#[derive(CubeType)]
pub struct Triangle {
    a: Point,
    b: Point,
    c: Point,
}

#[cube]
impl Triangle {
    pub fn seen_from(corners: &[f32], number: u32, x: f32, y: f32, z: f32) -> Triangle {
        let (at, voxel) = (9 * number as usize, point(x, y, z));
        Triangle {
            a: point(corners[at], corners[at + 1], corners[at + 2]) - voxel,
            b: point(corners[at + 3], corners[at + 4], corners[at + 5]) - voxel,
            c: point(corners[at + 6], corners[at + 7], corners[at + 8]) - voxel,
        }
    }

    /// A cheap test, by its bounding box.
    pub fn may_be_within(&self, reach: f32) -> bool {
        let (low, high) = (self.a.min(self.b).min(self.c), self.a.max(self.b).max(self.c));
        let nearest = low.max(-high).max(Point::new(0.0));
        dot(nearest, nearest) <= reach * reach
    }

    pub fn distance(&self) -> f32 {
        let (a, b, c) = (self.a, self.b, self.c);
        let normal = cross(b - a, c - a);
        let is_above = dot(cross(a, b), normal) > 0.0
            && dot(cross(b, c), normal) > 0.0
            && dot(cross(c, a), normal) > 0.0;
        let to_plane = dot(a, normal).abs() / dot(normal, normal).sqrt();
        select(is_above, to_plane, to_side(a, b).min(to_side(b, c)).min(to_side(c, a)))
    }

    /// Whether the ray along x passes through it. Where it grazes a side, just one of the two
    /// triangles there says so.
    pub fn crosses_ray(&self) -> bool {
        let (a, b, c) = (self.a, self.b, self.c);
        let normal = cross(b - a, c - a);
        let (low, high) = (a.min(b).min(c).extract(0usize), a.max(b).max(c).extract(0usize));
        let is_ahead = low > 0.0 || (high > 0.0 && dot(a, normal) * normal.extract(0usize) > 0.0);
        is_ahead && (passes_above(a, b) + passes_above(b, c) + passes_above(c, a)) % 2 == 1
    }
}

/// 1 if the side crosses y = 0 at a positive z. Products in `f64` are exact, so its direction does not matter.
#[cube]
fn passes_above(from: Point, to: Point) -> u32 {
    let (y0, z0) = (from.extract(1usize) as f64, from.extract(2usize) as f64);
    let (y1, z1) = (to.extract(1usize) as f64, to.extract(2usize) as f64);
    u32::cast_from((y0 > 0.0) != (y1 > 0.0) && (z0 * y1 - z1 * y0) * (y1 - y0) > 0.0)
}

#[cube]
fn to_side(from: Point, to: Point) -> f32 {
    let side = to - from;
    let share = (-dot(from, side) / dot(side, side).max(1e-30)).clamp(0.0, 1.0);
    let nearest = from + Point::new(share) * side;
    dot(nearest, nearest).sqrt()
}

#[cube]
fn point(x: f32, y: f32, z: f32) -> Point {
    let mut point = Point::new(0.0);
    point.insert(0usize, x);
    point.insert(1usize, y);
    point.insert(2usize, z);
    point
}

#[cube]
fn dot(a: Point, b: Point) -> f32 {
    (a * b).vector_sum()
}

#[cube]
fn cross(a: Point, b: Point) -> Point {
    turned(a * turned(b) - turned(a) * b)
}

/// YZX.
#[cube]
fn turned(a: Point) -> Point {
    point(a.extract(1usize), a.extract(2usize), a.extract(0usize))
}

//! Generates the table of marching cubes.
//!
//! Corner `4z + 2y + x` of a cell is that bit of its *case*, which is set if the corner is inside.
//! On each face, the surface cuts off each run of inside corners. That depends on the face alone,
//! so the two cells that share it agree, and the surface has no hole. The cuts close into loops,
//! and each loop is filled with triangles.

use std::{collections::BTreeMap, sync::LazyLock};

use glam::DVec3;

/// A case's number of triangles, then a word for each: a byte for each of its three edges.
pub(super) const CASE_WORDS: usize = 6;

pub(super) static TABLE: LazyLock<Vec<u32>> =
    LazyLock::new(|| (0..=u8::MAX).flat_map(entry).collect());

/// An edge of the cell. Axis 0 is x here, as in the corners' bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct CellEdge {
    start: u8,
    axis: u8,
}

impl CellEdge {
    fn between(a: u8, b: u8) -> Self {
        Self { start: a & b, axis: (a ^ b).ilog2() as u8 }
    }

    fn byte(self) -> u8 {
        4 * self.start + self.axis
    }

    fn middle(self) -> DVec3 {
        let corner = DVec3::from([0, 1, 2].map(|axis| f64::from(self.start >> axis & 1)));
        corner + DVec3::AXES[usize::from(self.axis)] / 2.0
    }

    fn shares_a_face(self, other: Self) -> bool {
        let is_shared = |axis| (self.start ^ other.start) >> axis & 1 == 0;
        (0..3).filter(|&axis| axis != self.axis && axis != other.axis).any(is_shared)
    }
}

type Triangle = [CellEdge; 3];

fn entry(case: u8) -> [u32; CASE_WORDS] {
    let triangles = triangles(case);
    let mut words = [0; CASE_WORDS];
    words[0] = triangles.len() as u32;
    for (number, [a, b, c]) in triangles.into_iter().enumerate() {
        words[1 + number] = u32::from_le_bytes([a.byte(), b.byte(), c.byte(), 0]);
    }
    words
}

fn triangles(case: u8) -> Vec<Triangle> {
    let mut cuts: BTreeMap<_, _> = faces().flat_map(|face| cuts(case, face)).collect();
    let mut triangles = Vec::new();
    while let Some((first, mut next)) = cuts.pop_first() {
        let mut ring = vec![first];
        while let Some(after) = cuts.remove(&next) {
            ring.push(std::mem::replace(&mut next, after));
        }
        // The greatest area gives the classic table's pieces. Only an ambiguous cell has a loop of
        // seven, and there the least is nearer to what scikit-image makes of the cell.
        let sign = if ring.len() < 7 { -1 } else { 1 };
        let best = fillings(&ring).into_iter().min_by_key(|filling| sign * area(filling));
        triangles.extend(best.expect("each loop can be filled"));
    }
    triangles
}

/// Each face's corners, counter-clockwise as seen from outside the cell.
fn faces() -> impl Iterator<Item = [u8; 4]> {
    (0..3).flat_map(|axis| {
        let [w, u, v] = [0, 1, 2].map(|turn| 1u8 << ((axis + turn) % 3));
        [[0, v, u | v, u], [w, w | u, w | u | v, w | v]]
    })
}

/// For each run of inside corners, the edge that leads into it and the one that leads out.
fn cuts(case: u8, face: [u8; 4]) -> impl Iterator<Item = (CellEdge, CellEdge)> {
    let is_inside = move |at: usize| case >> face[at % 4] & 1 == 1;
    let after = move |at: usize| CellEdge::between(face[at % 4], face[(at + 1) % 4]);
    (0..4).filter(move |&at| !is_inside(at) && is_inside(at + 1)).map(move |at| {
        let run = (at + 1..).take_while(|&at| is_inside(at)).count();
        (after(at), after(at + run))
    })
}

/// Each way to put triangles between the ends of `path`. No new side lies in a face, where the next
/// cell might put one too.
fn fillings(path: &[CellEdge]) -> Vec<Vec<Triangle>> {
    let side = |part: &[CellEdge]| match part {
        [_, _] => vec![Vec::new()],
        [a, .., b] if !a.shares_a_face(*b) => fillings(part),
        _ => Vec::new(),
    };
    let mut ways = Vec::new();
    for apex in 1..path.len() - 1 {
        let (own, afters) = ([[path[0], path[apex], path[path.len() - 1]]], side(&path[apex..]));
        for before in side(&path[..=apex]) {
            ways.extend(afters.iter().map(|after| [&before, &own[..], after].concat()));
        }
    }
    ways
}

/// The area of `triangles` in millionths, so that equal areas compare as equal everywhere.
fn area(triangles: &[Triangle]) -> i32 {
    let twice = |[a, b, c]: [DVec3; 3]| (b - a).cross(c - a).length();
    (5e5 * triangles.iter().map(|edges| twice(edges.map(CellEdge::middle))).sum::<f64>()).round()
        as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_corner_is_cut_off_by_a_triangle_that_faces_away_from_it() {
        let [[a, b, c]] = triangles(1)[..].as_array().unwrap().map(|it| it.map(CellEdge::middle));
        assert_eq!((b - a).cross(c - a), DVec3::splat(0.25));
    }

    #[test]
    fn each_case_uses_just_the_edges_that_the_surface_crosses() {
        for case in 0..=u8::MAX {
            let used: std::collections::BTreeSet<_> =
                triangles(case).concat().into_iter().collect();
            let edges = (0..8).flat_map(|start| (0..3).map(move |axis| CellEdge { start, axis }));
            let crossed = edges.filter(|&CellEdge { start, axis }| {
                (case >> start ^ case >> (start | 1 << axis)) & 1 == 1
            });
            assert_eq!(used, crossed.collect(), "case {case}");
        }
    }
}

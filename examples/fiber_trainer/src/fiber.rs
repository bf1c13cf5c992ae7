//! Annotated fibers as curves that are addressed by arc length.

use std::{iter, ops::Range};

use itertools::Itertools;
use voxfeed::{Seed, Volume};

/// A position or direction in voxels. Its components are in voxfeed's order, so index it, and
/// ignore the names that glam gives them.
pub type Zyx = glam::DVec3;

/// How a fiber runs in its sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Course {
    /// Around the scroll, across z
    Horizontal,
    /// Along z
    Vertical,
}

/// The volume's ZYX lengths.
pub fn lengths(volume: &Volume) -> [usize; 3] {
    let [_, lengths @ ..] = volume.info().shape;
    lengths
}

/// Whether `point` lies in one of the volume's voxels.
pub fn is_inside(point: Zyx, volume: &Volume) -> bool {
    (0..3).all(|axis| (0.0..lengths(volume)[axis] as f64).contains(&(point[axis] + 0.5)))
}

/// How far along a segment its nearest point to `point` lies, from 0 to 1.
pub fn share_along(point: Zyx, [from, to]: [Zyx; 2]) -> f64 {
    ((point - from).dot(to - from) / from.distance_squared(to).max(1e-12)).clamp(0.0, 1.0)
}

/// One annotated tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Fiber {
    /// Tells it from other fibers, at every level.
    pub id: u64,
    /// Its stretches between ends and branch points. Most fibers have one.
    pub curves: Vec<Curve>,
    /// If its file says.
    pub course: Option<Course>,
}

impl Fiber {
    /// Orders a graph's `nodes` into curves. Each edge holds two indices into `nodes`.
    pub fn from_graph(nodes: &[Zyx], edges: impl IntoIterator<Item = [usize; 2]>) -> Self {
        let mut neighbours = vec![Vec::new(); nodes.len()];
        for [a, b] in edges {
            if a != b && !neighbours[a].contains(&b) {
                neighbours[a].push(b);
                neighbours[b].push(a);
            }
        }
        let is_junction: Vec<bool> = neighbours.iter().map(|others| others.len() != 2).collect();

        // Once every junction has been walked from, only closed loops are left.
        let starts = (0..nodes.len()).filter(|&node| is_junction[node]).chain(0..nodes.len());
        let mut curves = Vec::new();
        for start in starts {
            while !neighbours[start].is_empty() {
                let mut path = vec![nodes[start]];
                let mut node = start;
                while let Some(next) = neighbours[node].pop() {
                    neighbours[next].retain(|&other| other != node);
                    path.push(nodes[next]);
                    if is_junction[next] {
                        break;
                    }
                    node = next;
                }
                curves.extend(Curve::new(path));
            }
        }
        Self { id: id_of(nodes), curves, course: None }
    }

    /// Each of its curves, forwards and backwards.
    pub fn both_ways(&self) -> impl Iterator<Item = Curve> {
        self.curves.iter().flat_map(|curve| [curve.clone(), curve.reversed()])
    }

    pub fn from_line(points: &[Zyx]) -> Self {
        Self::from_graph(points, (1..points.len()).map(|next| [next - 1, next]))
    }
}

/// A hash of `nodes`, whatever their order.
pub fn id_of(nodes: &[Zyx]) -> u64 {
    let hash =
        |node: &Zyx| node.to_array().map(f64::to_bits).into_iter().fold(Seed::new(0), Seed::child);
    nodes.iter().map(|node| hash(node).bits()).fold(0, u64::wrapping_add)
}

/// A polyline of positive length.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    points: Vec<Zyx>,
    /// The arc length at each point, strictly rising.
    arcs: Vec<f64>,
}

impl Curve {
    /// `None` if the points all coincide.
    pub fn new(mut points: Vec<Zyx>) -> Option<Self> {
        points.dedup_by(|a, b| a.distance(*b) < 1e-3);
        let arcs = points.array_windows().scan(0.0, |arc, [a, b]: &[Zyx; 2]| {
            *arc += a.distance(*b);
            Some(*arc)
        });
        let arcs = iter::once(0.0).chain(arcs).collect();
        (points.len() > 1).then_some(Self { points, arcs })
    }

    pub fn reversed(&self) -> Self {
        Self {
            points: self.points.iter().rev().copied().collect(),
            arcs: self.arcs.iter().rev().map(|arc| self.length() - arc).collect(),
        }
    }

    pub fn length(&self) -> f64 {
        self.arcs[self.arcs.len() - 1]
    }

    /// Every point with its arc length.
    pub fn nodes(&self) -> impl Iterator<Item = (f64, Zyx)> {
        self.arcs.iter().copied().zip(self.points.iter().copied())
    }

    /// The point at `arc`, which lies between 0 and the length.
    pub fn at(&self, arc: f64) -> Zyx {
        let next = self.next_node(arc);
        let share = (arc - self.arcs[next - 1]) / (self.arcs[next] - self.arcs[next - 1]);
        self.points[next - 1].lerp(self.points[next], share)
    }

    /// The polyline from arc length `start` to `end`, cut off at the curve's ends.
    pub fn between(&self, start: f64, end: f64) -> impl Iterator<Item = Zyx> {
        let (start, end) = (start.max(0.0), end.min(self.length()));
        let inner = &self.points[self.next_node(start)..self.next_node(end)];
        iter::once(self.at(start)).chain(inner.iter().copied()).chain([self.at(end)])
    }

    /// The arc length of its nearest point to `point`, among `arcs`.
    pub fn nearest(&self, point: Zyx, arcs: Range<f64>) -> f64 {
        let on_segment = |next: usize| {
            let share = share_along(point, [self.points[next - 1], self.points[next]]);
            let arc = self.arcs[next - 1] + share * (self.arcs[next] - self.arcs[next - 1]);
            arc.max(arcs.start).min(arcs.end)
        };
        let candidates = (self.next_node(arcs.start)..=self.next_node(arcs.end)).map(on_segment);
        let distance = |arc: &f64| self.at(*arc).distance_squared(point);
        candidates.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(arcs.start)
    }

    /// For each segment that enters `volume`, the arc lengths that lie inside.
    pub fn segments_inside(&self, volume: &Volume) -> impl Iterator<Item = Range<f64>> {
        let lengths = lengths(volume);
        self.nodes().tuple_windows().filter_map(move |((start, from), (end, to))| {
            let mut arcs = start..end;
            for axis in 0..3 {
                // Parallel to a face, these are infinite, and keep all of the segment or none of it.
                let arc_at = |face: f64| {
                    start + (face - from[axis]) / (to[axis] - from[axis]) * (end - start)
                };
                let (one, other) = (arc_at(-0.5), arc_at(lengths[axis] as f64 - 0.5));
                arcs = arcs.start.max(one.min(other))..arcs.end.min(one.max(other));
            }
            (!arcs.is_empty()).then_some(arcs)
        })
    }

    /// The arc lengths of each unbroken run through `volume`.
    pub fn runs_inside(&self, volume: &Volume) -> impl Iterator<Item = Range<f64>> {
        self.segments_inside(volume)
            .coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) })
    }

    /// The node that ends the segment which holds `arc`.
    fn next_node(&self, arc: f64) -> usize {
        self.arcs.partition_point(|&other| other <= arc).clamp(1, self.arcs.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(nodes: &[[f64; 3]], edges: &[[usize; 2]]) -> Vec<f64> {
        let nodes: Vec<Zyx> = nodes.iter().copied().map(Zyx::from).collect();
        Fiber::from_graph(&nodes, edges.iter().copied()).curves.iter().map(Curve::length).collect()
    }

    #[test]
    fn unordered_nodes_and_repeated_edges_give_one_curve() {
        let nodes = [[0.0, 0.0, 5.0], [0.0, 0.0, 9.0], [0.0, 0.0, 0.0], [0.0, 0.0, 5.0]];
        assert_eq!(lengths(&nodes, &[[1, 3], [0, 2], [2, 0], [0, 3], [1, 1]]), [9.0]);
    }

    #[test]
    fn a_branch_splits_a_tree_and_a_loop_is_kept() {
        let nodes = [[0.0, 0.0, 0.0], [3.0, 0.0, 0.0], [0.0, 4.0, 0.0], [0.0, 0.0, 1.0]];
        assert_eq!(lengths(&nodes, &[[0, 1], [0, 2], [0, 3]]), [1.0, 4.0, 3.0]);
        assert_eq!(lengths(&nodes, &[[0, 1], [1, 2], [2, 0]]), [12.0]);
    }

    #[test]
    fn a_stretch_holds_its_ends_and_the_nodes_between() {
        let corner = [Zyx::ZERO, Zyx::new(4.0, 0.0, 0.0), Zyx::new(4.0, 2.0, 0.0)];
        let curve = Curve::new(corner.into()).unwrap();
        assert_eq!(
            curve.between(1.0, 99.0).collect::<Vec<_>>(),
            [Zyx::new(1.0, 0.0, 0.0), corner[1], corner[2]]
        );
        assert_eq!(curve.reversed().at(1.0), Zyx::new(4.0, 1.0, 0.0));
        let nearest = |arcs| curve.nearest(Zyx::new(9.0, 1.0, 0.0), arcs);
        assert_eq!([nearest(0.0..6.0), nearest(0.0..3.0)], [5.0, 3.0]);
    }

    #[test]
    fn runs_end_where_a_curve_leaves_the_volume() {
        let volume = Volume::from_vec(&[4, 4, 64], vec![0u8; 1024]).unwrap();
        let runs = |z: f64, xs: &[f64]| {
            let curve = Curve::new(xs.iter().map(|&x| Zyx::new(z, 1.0, x)).collect()).unwrap();
            curve.runs_inside(&volume).map(|arcs| (arcs.start, arcs.end)).collect_vec()
        };
        assert_eq!(runs(1.0, &[0.0, 8.0, 32.0]), [(0.0, 32.0)]);
        assert_eq!(runs(1.0, &[-32.0, 96.0, 32.0]), [(31.5, 95.5), (160.5, 192.0)]);
        assert_eq!(runs(9.0, &[0.0, 32.0]), []);
    }
}

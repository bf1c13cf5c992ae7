//! Annotated fibers as curves that are addressed by arc length.

use std::iter;

/// A position or direction in voxels. Its components are in voxfeed's order, so index it, and
/// ignore the names that glam gives them.
pub type Zyx = glam::DVec3;

/// One annotated tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Fiber {
    /// Its stretches between ends and branch points. Most fibers have one.
    pub curves: Vec<Curve>,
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
        Self { curves }
    }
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
    }
}

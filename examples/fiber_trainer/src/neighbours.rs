//! Finds the fibers near a place, and says when a trace has jumped to one.

use std::{collections::HashMap, ops::Range};

use glam::IVec3;
use itertools::iproduct;
use rayon::prelude::*;
use voxfeed::Volume;

use crate::fiber::{Fiber, Zyx, share_along};

/// A prediction fails if it is further than this from its fiber.
pub const TOLERANCE: f64 = 4.0;
/// It also fails this near to another fiber...
pub const TOUCH: f64 = 1.5;
/// ...unless it is this near to its own.
pub const CLEARANCE: f64 = 2.0;

const CELL_SIDE: f64 = 32.0;
const MAX_PIECE_LENGTH: f64 = 8.0;

/// A short, straight part of a fiber.
pub struct Piece {
    pub fiber: u64,
    pub ends: [Zyx; 2],
}

impl Piece {
    pub fn distance(&self, point: Zyx) -> f64 {
        point.distance(self.ends[0].lerp(self.ends[1], share_along(point, self.ends)))
    }
}

/// The pieces inside a volume, by the cell of a grid that holds their middle.
pub struct Neighbours {
    pieces: Vec<Piece>,
    cells: HashMap<[i32; 3], Range<usize>>,
}

impl Neighbours {
    pub fn new<'a>(fibers: impl IntoIterator<Item = &'a Fiber>, volume: &Volume) -> Self {
        let mut pieces = Vec::new();
        for fiber in fibers {
            for curve in &fiber.curves {
                for arcs in curve.segments_inside(volume) {
                    let (from, to) = (curve.at(arcs.start), curve.at(arcs.end));
                    let count = ((arcs.end - arcs.start) / MAX_PIECE_LENGTH).ceil();
                    let ends =
                        |at: u32| [at, at + 1].map(|at| from.lerp(to, f64::from(at) / count));
                    pieces.extend(
                        (0..count as u32).map(|at| Piece { fiber: fiber.id, ends: ends(at) }),
                    );
                }
            }
        }
        let home = |piece: &Piece| cell(piece.ends[0].midpoint(piece.ends[1])).to_array();
        pieces.par_sort_by_cached_key(home);
        let mut cells = HashMap::<_, Range<usize>>::new();
        for (number, piece) in pieces.iter().enumerate() {
            cells.entry(home(piece)).or_insert(number..number).end += 1;
        }
        Self { pieces, cells }
    }

    /// All that come within `reach` of `centre` along each axis, and some more.
    pub fn around(&self, centre: Zyx, reach: Zyx) -> impl Iterator<Item = &Piece> {
        let reach = reach + MAX_PIECE_LENGTH / 2.0;
        let (low, high) = (cell(centre - reach), cell(centre + reach));
        iproduct!(low[0]..=high[0], low[1]..=high[1], low[2]..=high[2])
            .filter_map(|cell| self.cells.get(&<[i32; 3]>::from(cell)))
            .flat_map(|pieces| &self.pieces[pieces.clone()])
    }

    /// Whether a fiber other than `own` comes within `reach` of `point`.
    pub fn has_other(&self, own: u64, point: Zyx, reach: f64) -> bool {
        self.around(point, Zyx::splat(reach))
            .any(|piece| piece.fiber != own && piece.distance(point) <= reach)
    }
}

fn cell(point: Zyx) -> IVec3 {
    (point / CELL_SIDE).floor().as_ivec3()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{fiber, volume};

    #[test]
    fn a_fiber_is_found_all_along_an_edge_that_is_far_longer_than_the_volume() {
        let far = fiber(&[[1.0, 31.0, -1e9], [1.0, 31.0, 1e9]]);
        let neighbours = Neighbours::new([&far], &volume([2, 40, 100], |_| 0.0));
        for point in (0..100).map(|x| Zyx::new(1.0, 33.0, x.into())) {
            assert!(neighbours.has_other(0, point, 2.1) && !neighbours.has_other(0, point, 1.9));
            assert!(!neighbours.has_other(far.id, point, 2.1));
        }
    }
}

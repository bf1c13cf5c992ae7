//! Groups the tips by where they lie, so that several samples can share their chunks.

use std::ops::Range;

use itertools::Itertools;

/// The side of a region in voxels: one chunk, as `voxfeed convert` writes them.
pub const SIDE: f64 = 64.0;
/// How many regions take turns, so that a batch of either preset has one crop from each at most.
pub const MIXED: u32 = 32;

/// Pieces of fiber, ordered by their regions. A place is a share of all fibers laid end to end.
pub struct Regions {
    /// How many crops each region gives before another opens.
    pub crops: u32,
    pieces: Vec<Piece>,
}

struct Piece {
    places: Range<f64>,
    /// The share of this piece and all before it.
    total: f64,
    /// The totals between which its region lies.
    region: Range<f64>,
}

impl Regions {
    /// `pieces` cover all places from 0 to 1, and each comes with its region.
    pub fn new<K: Ord + Copy>(crops: u32, pieces: impl Iterator<Item = (K, Range<f64>)>) -> Self {
        let (mut ordered, mut total) = (Vec::<Piece>::new(), 0.0);
        for (_, pieces) in &pieces.sorted_by_key(|it| it.0).chunk_by(|it| it.0) {
            let (first, start) = (ordered.len(), total);
            for (_, places) in pieces {
                total += places.end - places.start;
                ordered.push(Piece { places, total, region: 0.0..0.0 });
            }
            ordered[first..].iter_mut().for_each(|piece| piece.region = start..total);
        }
        Self { crops, pieces: ordered }
    }

    /// The place at the share `within` of the region that `anchor` picks. If both are evenly random,
    /// so is the place.
    pub fn place(&self, anchor: f64, within: f64) -> f64 {
        let Range { start, end } = self.piece(anchor).region;
        let total = start + within * (end - start);
        let piece = self.piece(total);
        (piece.places.end - (piece.total - total)).max(0.0)
    }

    fn piece(&self, total: f64) -> &Piece {
        let number = self.pieces.partition_point(|piece| piece.total <= total);
        &self.pieces[number.min(self.pieces.len() - 1)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_anchor_keeps_places_to_the_pieces_of_one_region() {
        let regions =
            Regions::new(4, [(1, 0.0..0.25), (0, 0.25..0.75), (1, 0.75..1.0)].into_iter());
        assert_eq!([0.0, 0.5].map(|within| regions.place(0.4, within)), [0.25, 0.5]);
        assert_eq!([0.25, 0.75].map(|within| regions.place(0.6, within)), [0.125, 0.875]);
    }
}

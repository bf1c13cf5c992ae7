//! The cells and edges that the surface crosses, 32 at a time along a row.
//!
//! A voxel owns the cell and the three edges that start at it. A piece's vertices are those on its
//! edges along x, then y, then z, and its triangles are those of its cells in turn.

use cubecl::prelude::*;

use super::cases::CASE_WORDS;
use crate::{
    math::bits::{count_below, low_bits, nth_bit, pop_lowest, window},
    walk::{RowPiece, RowPieces, items},
};

#[derive(CubeType, CubeLaunch)]
pub(super) struct Cells {
    /// A bit for each voxel.
    inside: Box<[u32]>,
    table: Box<[u32]>,
    pub pieces: RowPieces,
}

/// An edge that has a vertex: the piece and bit of its owner, and its axis, with 0 for x.
#[derive(CubeType)]
pub(super) struct Crossing {
    pub piece: u32,
    pub bit: u32,
    pub axis: u32,
}

#[cube]
impl Cells {
    /// For each corner of a cell, a bit for each of the piece's. A row that does not exist repeats
    /// the one before.
    fn corners(&self, piece: &RowPiece) -> Array<u32> {
        let y_step = select(piece.y + 1 < self.pieces.height, self.pieces.width, 0);
        let z_step =
            select(piece.z + 1 < self.pieces.depth, self.pieces.width * self.pieces.height, 0);
        let mut corners = Array::<u32>::new(8usize);
        #[unroll]
        for corner in 0..8u32 {
            let at = piece.at + corner / 4 * z_step + corner / 2 % 2 * y_step + corner % 2;
            corners[corner as usize] = window(&self.inside, at);
        }
        corners
    }

    /// The piece's voxels that are followed by at least `margin` more in their row.
    fn with_margin(&self, piece: &RowPiece, #[comptime] margin: u32) -> u32 {
        low_bits((self.pieces.width - margin - piece.x).min(32))
    }

    fn crossed_cells(&self, piece: &RowPiece, corners: &Array<u32>) -> u32 {
        let mut mixed = 0u32;
        #[unroll]
        for corner in 1..8usize {
            mixed |= corners[corner] ^ corners[0];
        }
        let has_cells = piece.y + 1 < self.pieces.height && piece.z + 1 < self.pieces.depth;
        select(has_cells, mixed & self.with_margin(piece, 1u32), 0)
    }

    /// Where the table has the case of the cell at `bit`.
    fn entry(&self, corners: &Array<u32>, bit: u32) -> usize {
        let mut case = 0u32;
        #[unroll]
        for corner in 0..8u32 {
            case |= ((corners[corner as usize] >> bit) & 1) << corner;
        }
        case as usize * CASE_WORDS
    }

    /// The bit of the cell that has the piece's triangle `rank`, and that triangle's word.
    pub fn triangle(&self, number: u32, rank: u32) -> (u32, u32) {
        let piece = self.pieces.locate(number);
        let corners = self.corners(&piece);
        let mut pending = self.crossed_cells(&piece, &corners);
        let mut rest = rank;
        let mut bit = pop_lowest(&mut pending);
        let mut entry = self.entry(&corners, bit);
        while rest >= self.table[entry] {
            rest -= self.table[entry];
            bit = pop_lowest(&mut pending);
            entry = self.entry(&corners, bit);
        }
        (bit, self.table[entry + 1 + rest as usize])
    }

    /// The edge under `corner` of a `triangle` in the cell at `bit` of `piece`.
    pub fn crossing(&self, piece: u32, bit: u32, triangle: u32, corner: u32) -> Crossing {
        let edge = (triangle >> (8 * corner)) & 0xff;
        let (dz, dy, x) = (edge / 16, edge / 8 % 2, bit + edge / 4 % 2);
        let piece = piece + (dz * self.pieces.height + dy) * self.pieces.per_row + x / 32;
        Crossing { piece, bit: x % 32, axis: edge % 4 }
    }
}

/// Which of its piece's vertices lies on `crossing`. `edges` has three words for each piece.
#[cube]
pub(super) fn rank_of(edges: &[u32], crossing: &Crossing) -> u32 {
    let mut rank = 0u32;
    #[unroll]
    for axis in 0..3u32 {
        let below =
            select(axis < crossing.axis, 32, select(axis == crossing.axis, crossing.bit, 0));
        rank += count_below(edges[(3 * crossing.piece + axis) as usize], below);
    }
    rank
}

/// The crossing that vertex `rank` of `piece` lies on, which is the reverse of [`rank_of`].
#[cube]
pub(super) fn crossing_at(edges: &[u32], piece: u32, rank: u32) -> Crossing {
    let mut axis = 0u32;
    let mut rest = rank;
    while rest >= edges[(3 * piece + axis) as usize].count_ones() {
        rest -= edges[(3 * piece + axis) as usize].count_ones();
        axis += 1;
    }
    Crossing { piece, bit: nth_bit(edges[(3 * piece + axis) as usize], rest), axis }
}

#[cube(launch_unchecked)]
pub(super) fn count(cells: &Cells, edges: &mut [u32], vertices: &mut [u32], triangles: &mut [u32]) {
    for number in items(cells.pieces.len) {
        let piece = cells.pieces.locate(number);
        let corners = cells.corners(&piece);
        let mut own_vertices = 0u32;
        #[unroll]
        for axis in 0..3usize {
            let owners = cells.with_margin(&piece, comptime!(u32::from(axis == 0)));
            let crossed = (corners[0] ^ corners[comptime!(1usize << axis)]) & owners;
            edges[3 * number as usize + axis] = crossed;
            own_vertices += crossed.count_ones();
        }
        vertices[number as usize] = own_vertices;

        let mut own_triangles = 0u32;
        let mut pending = cells.crossed_cells(&piece, &corners);
        while pending != 0 {
            own_triangles += cells.table[cells.entry(&corners, pop_lowest(&mut pending))];
        }
        triangles[number as usize] = own_triangles;
    }
}

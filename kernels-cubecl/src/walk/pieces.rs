//! Rows cut into pieces of 32 voxels, so that a word holds one bit for each.

use cubecl::{prelude::*, std::FastDivmod};

/// The pieces of all rows of an `[N, C, Z, Y, X]` array, numbered in C order.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct RowPieces {
    pub len: u32,
    pub depth: u32,
    pub height: u32,
    pub width: u32,
    pub per_row: u32,
    by_row: FastDivmod<u32>,
    by_height: FastDivmod<u32>,
    by_depth: FastDivmod<u32>,
}

/// Where a piece starts.
#[derive(CubeType)]
pub(crate) struct RowPiece {
    /// The index in the whole batch.
    pub at: u32,
    pub z: u32,
    pub y: u32,
    pub x: u32,
}

impl RowPieces {
    pub fn count([rows @ .., width]: [usize; 5]) -> usize {
        rows.into_iter().fold(width.div_ceil(32), usize::saturating_mul)
    }

    pub fn arg(shape: [usize; 5]) -> RowPiecesLaunch {
        let [_, _, depth, height, width] = shape.map(|length| length as u32);
        let (len, per_row) = (Self::count(shape) as u32, width.div_ceil(32));
        RowPiecesLaunch::new(len, depth, height, width, per_row, per_row, height, depth)
    }
}

#[cube]
impl RowPieces {
    pub fn per_channel(&self) -> u32 {
        self.depth * self.height * self.per_row
    }

    /// The 34 bits from `x − 1` on in the row that far from piece `number`, where `words` has one
    /// for each piece. Beyond the channel they are 0.
    pub fn row_near(&self, words: &[u32], number: u32, piece: &RowPiece, dz: i32, dy: i32) -> u64 {
        let (dz, dy) = (u32::reinterpret(dz), u32::reinterpret(dy));
        let mut row = 0u64;
        if piece.z + dz < self.depth && piece.y + dy < self.height {
            let at = (number + (dz * self.height + dy) * self.per_row) as usize;
            row = (words[at] as u64) << 1;
            if piece.x > 0 {
                row |= (words[at - 1] >> 31) as u64;
            }
            if piece.x + 32 < self.width {
                row |= (words[at + 1] as u64 & 1) << 33;
            }
        }
        row
    }

    pub fn locate(&self, piece: u32) -> RowPiece {
        let (row, number) = self.by_row.div_mod(piece);
        let (slice, y) = self.by_height.div_mod(row);
        let x = 32 * number;
        RowPiece { at: row * self.width + x, z: self.by_depth.modulo(slice), y, x }
    }
}

use serde::{Deserialize, Serialize};
use voxfeed_io::Block;

/// A box of a volume that holds some voxels of a class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::datasets) struct Cell {
    pub origin: [i64; 3],
    pub shape: [u8; 3],
    /// How many voxels of the class the cell stands for.
    pub voxels: f64,
}

impl Cell {
    pub fn block(self) -> Block {
        let ([z, y, x], [depth, height, width]) = (self.origin, self.shape.map(usize::from));
        Block::new([0, z, y, x], [1, depth, height, width])
    }
}

use std::fmt;

use crate::DataType;

/// How a page is cut into tiles or strips, which all pages of a stack must share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TileGrid {
    pub samples: usize,
    pub shape: [usize; 2],
    pub data_type: DataType,
    /// All samples, or one if they are stored in planes.
    pub samples_per_tile: usize,
    /// A strip is a tile as wide as the image.
    pub tile_shape: [usize; 2],
}

impl TileGrid {
    pub fn row_bytes(&self) -> usize {
        self.tile_shape[1].saturating_mul(self.samples_per_tile * self.data_type.size())
    }

    /// How many tiles there are across planes, rows and columns.
    pub fn tiles(&self) -> [usize; 3] {
        let along = |axis: usize| self.shape[axis].div_ceil(self.tile_shape[axis]);
        [self.samples / self.samples_per_tile, along(0), along(1)]
    }
}

impl fmt::Display for TileGrid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { samples, shape, data_type, samples_per_tile, tile_shape } = self;
        write!(
            f,
            "{samples} × {shape:?} of {data_type} in pieces of {samples_per_tile} × {tile_shape:?}"
        )
    }
}

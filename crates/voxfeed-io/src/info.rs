use std::array::from_fn;

use crate::{Axes, Block, DataType};

/// What an array's metadata says. Shapes are CZYX, with 1 for an axis that the array lacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArrayInfo {
    /// The path or URL that the array was opened from.
    pub location: String,
    /// The format's name, such as `"Zarr v3"`.
    pub format: &'static str,
    /// The axes that the array has.
    pub axes: Axes,
    /// The array's shape.
    pub shape: [usize; 4],
    /// The shape of the unit of storage.
    pub chunk_shape: [usize; 4],
    /// The type of its voxels.
    pub data_type: DataType,
    /// The bytes of the voxel that stands outside the array and in absent chunks.
    pub fill: Vec<u8>,
    /// The names of its codecs, in the order of encoding.
    pub codecs: Vec<String>,
    /// How many levels its pyramid lists, this one included.
    pub levels: usize,
    /// How many time points the file has, of which this array is one.
    pub time_points: usize,
    /// Where its voxels lie among those of level 0.
    pub in_level_0: Placement,
    /// Where its voxels lie in physical space, if the metadata says.
    pub in_space: Option<Placement>,
    /// The unit of physical space, as the metadata spells it.
    pub unit: Option<String>,
    /// A GeoTIFF's geotransform for this level, in GDAL's order.
    pub geotransform: Option<[f64; 6]>,
}

impl ArrayInfo {
    /// An uncompressed array of one level, filled with zero, that says nothing of space.
    pub(crate) fn new(
        location: String,
        format: &'static str,
        axes: Axes,
        shape: [usize; 4],
        chunk_shape: [usize; 4],
        data_type: DataType,
    ) -> Self {
        Self {
            location,
            format,
            axes,
            shape,
            chunk_shape,
            data_type,
            fill: vec![0; data_type.size()],
            codecs: Vec::new(),
            levels: 1,
            time_points: 1,
            in_level_0: Placement::IDENTITY,
            in_space: None,
            unit: None,
            geotransform: None,
        }
    }

    /// The whole array.
    pub const fn bounds(&self) -> Block {
        Block::new([0; 4], self.shape)
    }

    /// The size of a decoded chunk, saturating at `usize::MAX`.
    pub(crate) fn chunk_bytes(&self) -> usize {
        Block::new([0; 4], self.chunk_shape).voxels().saturating_mul(self.data_type.size())
    }
}

/// Puts the centre of voxel `i` at `offset + i · step`, along each of Z, Y and X.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Placement {
    /// A voxel's size. It is negative where an axis runs backwards, as a map's rows do.
    pub step: [f64; 3],
    /// The centre of the first voxel.
    pub offset: [f64; 3],
}

impl Placement {
    /// Voxel `i` at `i`.
    pub const IDENTITY: Self = Self { step: [1.0; 3], offset: [0.0; 3] };

    /// The fractional voxel index of a position.
    pub fn index_of(&self, position: [f64; 3]) -> [f64; 3] {
        from_fn(|axis| (position[axis] - self.offset[axis]) / self.step[axis])
    }

    /// The same voxels, in the indices of `other`.
    pub(crate) fn relative_to(self, other: Self) -> Self {
        Self {
            step: from_fn(|axis| self.step[axis] / other.step[axis]),
            offset: other.index_of(self.offset),
        }
    }
}

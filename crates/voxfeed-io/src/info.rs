use crate::{Block, DataType};

/// The longest axis of an array.
const MAX_AXIS_LENGTH: u64 = 1 << 30;

/// Which of the axes C, Z, Y and X an array has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Axes {
    /// An image.
    Yx,
    /// An image with channels.
    Cyx,
    /// A volume.
    Zyx,
    /// A volume with channels.
    Czyx,
}

impl Axes {
    /// The axes of an array of `rank` dimensions. Four dimensions always include channels.
    pub(crate) fn of(rank: usize, has_channels: bool) -> Result<Self, String> {
        match (rank, has_channels) {
            (2, false) => Ok(Self::Yx),
            (3, true) => Ok(Self::Cyx),
            (3, false) => Ok(Self::Zyx),
            (4, _) => Ok(Self::Czyx),
            _ => Err(format!("an array of {rank} dimensions is none of YX, CYX, ZYX and CZYX")),
        }
    }

    /// A letter per axis, such as `"zyx"`.
    pub const fn letters(self) -> &'static str {
        match self {
            Self::Yx => "yx",
            Self::Cyx => "cyx",
            Self::Zyx => "zyx",
            Self::Czyx => "czyx",
        }
    }

    /// The number of axes other than channels: 2 or 3.
    pub const fn spatial_rank(self) -> usize {
        match self {
            Self::Yx | Self::Cyx => 2,
            Self::Zyx | Self::Czyx => 3,
        }
    }

    /// Where each axis sits in CZYX.
    const fn places(self) -> &'static [usize] {
        match self {
            Self::Yx => &[2, 3],
            Self::Cyx => &[0, 2, 3],
            Self::Zyx => &[1, 2, 3],
            Self::Czyx => &[0, 1, 2, 3],
        }
    }

    /// Drops the entries of `czyx` for the axes that are missing.
    pub fn select<T: Copy>(self, czyx: [T; 4]) -> Vec<T> {
        self.places().iter().map(|&place| czyx[place]).collect()
    }
}

/// Maps between CZYX and the order that a file stores its axes in.
#[derive(Clone, Debug)]
pub(crate) struct StoredAxes {
    pub axes: Axes,
    places: Vec<usize>,
}

impl StoredAxes {
    /// Spatial axes keep their stored order; the channel axis, wherever it is, comes first.
    pub fn new(rank: usize, channel_axis: Option<usize>) -> Result<Self, String> {
        let axes = Axes::of(rank, channel_axis.is_some())?;
        let mut places = axes.places().to_vec();
        places[..=channel_axis.unwrap_or(0)].rotate_left(1);
        Ok(Self { axes, places })
    }

    pub fn to_czyx<T: Copy>(&self, stored: &[T], missing: T) -> [T; 4] {
        let mut czyx = [missing; 4];
        for (&place, &value) in self.places.iter().zip(stored) {
            czyx[place] = value;
        }
        czyx
    }

    pub fn to_stored<T: Copy>(&self, czyx: [T; 4]) -> Vec<T> {
        self.places.iter().map(|&place| czyx[place]).collect()
    }

    /// The CZYX lengths of a stored shape.
    pub fn lengths(&self, stored: &[u64]) -> Result<[usize; 4], String> {
        if stored.iter().any(|&length| length > MAX_AXIS_LENGTH) {
            return Err(format!("the shape {stored:?} has an axis longer than {MAX_AXIS_LENGTH}"));
        }
        Ok(self.to_czyx(stored, 1).map(|length| length as usize))
    }

    /// The CZYX strides, in voxels, of `shape` stored in C order, or else in Fortran order.
    pub fn strides(&self, shape: [usize; 4], fortran: bool) -> [usize; 4] {
        let stored = self.to_stored(shape);
        let faster_axes = |axis| if fortran { &stored[..axis] } else { &stored[axis + 1..] };
        let stride = |axis| faster_axes(axis).iter().fold(1usize, |a, &b| a.saturating_mul(b));
        self.to_czyx(&(0..stored.len()).map(stride).collect::<Vec<_>>(), 0)
    }
}

/// What an array's metadata says. Shapes are CZYX, with 1 for an axis that the array lacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArrayInfo {
    /// The path that the array was opened from.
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
}

impl ArrayInfo {
    /// The whole array.
    pub const fn bounds(&self) -> Block {
        Block::new([0; 4], self.shape)
    }

    /// The size of a decoded chunk, saturating at `usize::MAX`.
    pub(crate) fn chunk_bytes(&self) -> usize {
        Block::new([0; 4], self.chunk_shape).voxels().saturating_mul(self.data_type.size())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trailing_channel_axis_comes_first() {
        let stored = StoredAxes::new(3, Some(2)).unwrap();
        assert_eq!(stored.axes, Axes::Cyx);
        assert_eq!(stored.to_czyx(&[20, 30, 3], 1), [3, 1, 20, 30]);
        assert_eq!(stored.strides([3, 1, 20, 30], false), [1, 0, 90, 3]);
        assert_eq!(stored.strides([3, 1, 20, 30], true), [600, 0, 1, 20]);
    }
}

use voxfeed_io::DataType;

use crate::{Error, Result};

/// The shape and type of a batch's array, without its voxels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageSpec {
    /// The shape as `[N, C, Z, Y, X]`, where a 2D array has one slice.
    pub(crate) axes: [usize; 5],
    pub(crate) rank: usize,
    pub(crate) data_type: DataType,
    /// Whether the array is a list, whose rows and columns are known only once it is made.
    pub(crate) is_open: bool,
}

impl ImageSpec {
    /// Describes an array of `shape`, which is `[N, C, Z, Y, X]` or `[N, C, Y, X]`.
    ///
    /// # Errors
    ///
    /// If `shape` has neither 4 nor 5 axes.
    pub fn new(shape: &[usize], data_type: DataType) -> Result<Self> {
        let axes = match *shape {
            [n, c, y, x] => [n, c, 1, y, x],
            [n, c, z, y, x] => [n, c, z, y, x],
            _ => {
                return Err(Error::Invalid(format!(
                    "the shape {shape:?} is neither NCYX nor NCZYX"
                )));
            }
        };
        Ok(Self { axes, rank: shape.len() - 2, data_type, is_open: false })
    }

    pub(crate) const LIST: Self =
        Self { axes: [1, 1, 1, 0, 0], rank: 2, data_type: DataType::F64, is_open: true };

    /// The spec once its array is made with these `axes`. Only a list's changes.
    pub(crate) fn settled(self, axes: [usize; 5]) -> Self {
        if self.is_open { Self { axes, is_open: false, ..self } } else { self }
    }

    /// The shape: `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
    pub fn shape(self) -> Vec<usize> {
        [&self.axes[..2], &self.axes[5 - self.rank..]].concat()
    }

    /// The number of samples, `N`.
    pub fn samples(self) -> usize {
        self.axes[0]
    }

    /// The number of channels, `C`.
    pub fn channels(self) -> usize {
        self.axes[1]
    }

    /// The spatial lengths `[Z, Y, X]`, where a 2D array has one slice.
    pub fn lengths(self) -> [usize; 3] {
        let [_, _, lengths @ ..] = self.axes;
        lengths
    }

    /// The number of spatial axes: 2 or 3.
    pub fn rank(self) -> usize {
        self.rank
    }

    /// The type of the voxels.
    pub fn data_type(self) -> DataType {
        self.data_type
    }

    /// A copy with another number of channels.
    #[must_use]
    pub fn with_channels(mut self, channels: usize) -> Self {
        self.axes[1] = channels;
        self
    }

    /// A copy with other ZYX lengths. It becomes 3D if it gets more than one slice.
    #[must_use]
    pub fn with_lengths(mut self, lengths: [usize; 3]) -> Self {
        self.axes[2..].copy_from_slice(&lengths);
        Self { rank: if lengths[0] == 1 { self.rank } else { 3 }, ..self }
    }

    /// A copy with another type of voxels.
    #[must_use]
    pub fn with_data_type(self, data_type: DataType) -> Self {
        Self { data_type, ..self }
    }

    /// The spec of an array that holds `count` statistics of each channel, as `f32`.
    #[must_use]
    pub fn statistics(self, count: usize) -> Self {
        self.with_lengths([1, 1, count]).with_data_type(DataType::F32)
    }

    pub(crate) fn bytes(self) -> usize {
        self.axes.into_iter().fold(self.data_type.size(), usize::saturating_mul)
    }
}

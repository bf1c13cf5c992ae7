use crate::{DataType, Error, Result};

/// The shape and type of a batch's array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    /// `[N, C, Z, Y, X]`, where a 2D array has one slice.
    pub(crate) axes: [usize; 5],
    pub(crate) rank: usize,
    pub(crate) data_type: DataType,
    /// A list's rows and columns are known only once it is made.
    pub(crate) is_open: bool,
}

impl Form {
    /// `shape` is `[N, C, Z, Y, X]` or `[N, C, Y, X]`.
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

    /// What it is once its array, which has these `axes`, is made.
    pub(crate) fn settled(self, axes: [usize; 5]) -> Self {
        if self.is_open { Self { axes, is_open: false, ..self } } else { self }
    }

    /// `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
    pub fn shape(self) -> Vec<usize> {
        [&self.axes[..2], &self.axes[5 - self.rank..]].concat()
    }

    /// `N`.
    pub fn samples(self) -> usize {
        self.axes[0]
    }

    /// `C`.
    pub fn channels(self) -> usize {
        self.axes[1]
    }

    /// `[Z, Y, X]`, where a 2D array has one slice.
    pub fn lengths(self) -> [usize; 3] {
        let [_, _, lengths @ ..] = self.axes;
        lengths
    }

    /// The number of spatial axes: 2 or 3.
    pub fn rank(self) -> usize {
        self.rank
    }

    /// The type of its voxels.
    pub fn data_type(self) -> DataType {
        self.data_type
    }

    /// The same with other channels.
    #[must_use]
    pub fn with_channels(mut self, channels: usize) -> Self {
        self.axes[1] = channels;
        self
    }

    /// The same with other ZYX lengths. It becomes 3D if it gets more than one slice.
    #[must_use]
    pub fn with_lengths(mut self, lengths: [usize; 3]) -> Self {
        self.axes[2..].copy_from_slice(&lengths);
        Self { rank: if lengths[0] == 1 { self.rank } else { 3 }, ..self }
    }

    /// The same with another type.
    #[must_use]
    pub fn with_data_type(self, data_type: DataType) -> Self {
        Self { data_type, ..self }
    }

    /// The form of `count` statistics of each channel.
    #[must_use]
    pub fn statistics(self, count: usize) -> Self {
        self.with_lengths([1, 1, count]).with_data_type(DataType::F32)
    }

    pub(crate) fn bytes(self) -> usize {
        self.axes.into_iter().fold(self.data_type.size(), usize::saturating_mul)
    }
}

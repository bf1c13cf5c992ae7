use itertools::Itertools;

use crate::{
    ArrayInfo, DataType, Error, FourthAxis, Result,
    array::axes::{StoredAxes, c_strides},
    source::ChunkLayout,
    store::Location,
};

/// What a header says that an axis holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AxisKind {
    X,
    Y,
    Z,
    Channels,
    Time,
    /// Channels or time, which the header leaves to the user.
    Fourth,
}

impl AxisKind {
    /// The axes of a header that only counts them, from the fastest on.
    pub fn in_order() -> impl Iterator<Item = Self> {
        [Self::X, Self::Y, Self::Z, Self::Fourth]
            .into_iter()
            .chain(std::iter::repeat(Self::Channels))
    }

    fn name(self) -> &'static str {
        match self {
            Self::X => "x",
            Self::Y => "y",
            Self::Z => "z",
            Self::Channels | Self::Fourth => "c",
            Self::Time => "t",
        }
    }
}

/// The axes and the type of voxels that follow each other with no gap.
#[derive(Clone)]
pub(crate) struct DenseShape {
    /// From the slowest axis to the fastest.
    pub lengths: Vec<u64>,
    pub stored: StoredAxes,
    pub data_type: DataType,
    pub big_endian: bool,
}

impl DenseShape {
    /// `axes` go from the fastest to the slowest. One that is not spatial and has length 1 is dropped.
    pub fn new(
        axes: impl IntoIterator<Item = (AxisKind, u64)>,
        data_type: DataType,
        big_endian: bool,
        fourth: Option<FourthAxis>,
    ) -> Result<Self> {
        use AxisKind::{Channels, Fourth, Time, X, Y, Z};

        let is_kept = |&(kind, len): &(AxisKind, u64)| len != 1 || [X, Y, Z].contains(&kind);
        let (mut kinds, mut lengths): (Vec<_>, Vec<_>) = axes.into_iter().filter(is_kept).unzip();
        kinds.reverse();
        lengths.reverse();
        // The slowest axis that is open becomes time if the user says so, or if another has the channels.
        let for_channels = kinds.iter().filter(|kind| [Channels, Fourth].contains(kind)).count();
        let is_time =
            !kinds.contains(&Time) && (for_channels > 1 || fourth == Some(FourthAxis::Time));
        if let Some(open) = kinds.iter_mut().find(|kind| **kind == Fourth).filter(|_| is_time) {
            *open = Time;
        }
        let names = Vec::from_iter(kinds.into_iter().map(AxisKind::name));
        if !names.iter().all_unique() || !names.contains(&"y") {
            return Err(Error::unsupported(format!(
                "its axes of {lengths:?} are not a 2D or 3D image, with or without channels and time"
            )));
        }
        let stored = StoredAxes::named(names.len(), &names, None)?;
        Ok(Self { lengths, stored, data_type, big_endian })
    }

    /// The bytes of all voxels, saturating at `u64::MAX`.
    pub fn bytes(&self) -> u64 {
        self.data_type.bytes_of(&self.lengths)
    }

    pub fn info(&self, location: &Location, format: &'static str) -> Result<ArrayInfo> {
        let shape = self.stored.lengths(&self.lengths)?;
        Ok(ArrayInfo {
            time_points: self.stored.time_length(&self.lengths),
            ..ArrayInfo::new(location, format, self.stored.axes, shape, shape, self.data_type)
        })
    }

    /// The layout of time point `time`, with `skip` bytes before the first time point.
    pub(super) fn layout(&self, skip: u64, time: usize) -> ChunkLayout {
        let strides = c_strides(&self.lengths);
        let layout = self.stored.layout(&strides, time, self.data_type.size(), self.big_endian);
        ChunkLayout { skip: layout.skip + skip as usize, ..layout }
    }
}

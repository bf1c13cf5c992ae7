use crate::{
    ArrayInfo, Axes, Block, DataType, Error, Placement, Result,
    array::extra_metadata::ExtraMetadata, limits::check_lengths,
};

/// What every format needs to know of an array.
#[derive(Clone, Debug)]
pub(super) struct ArraySpec {
    pub axes: Axes,
    pub shape: [usize; 4],
    pub data_type: DataType,
    pub fill: Vec<u8>,
    pub nodata: Option<Vec<u8>>,
    pub extra: ExtraMetadata,
    /// More than one make an axis of their own, before all others.
    pub time_points: usize,
    pub time_step: Option<(f64, String)>,
    /// Whether a mask follows the channels as one more plane. Only a TIFF of one 2D image has that.
    pub has_mask: bool,
}

impl ArraySpec {
    pub fn new(axes: Axes, shape: [usize; 4], data_type: DataType) -> Self {
        let (nodata, extra, time_step, has_mask) = Default::default();
        let fill = vec![0; data_type.size()];
        Self { axes, shape, data_type, fill, nodata, extra, time_points: 1, time_step, has_mask }
    }

    /// For one time point of the array's stored numbers.
    pub fn of(info: &ArrayInfo) -> Self {
        Self {
            fill: info.fill.clone(),
            nodata: info.nodata.clone(),
            extra: ExtraMetadata::of(info),
            time_step: info.time_step.as_deref().cloned(),
            ..Self::new(info.axes, info.shape, info.data_type)
        }
    }

    /// For values that are computed from the array's, and so keep only its place.
    pub fn of_results(info: &ArrayInfo, data_type: DataType) -> Self {
        let ExtraMetadata { place, geo_keys, channel_names, .. } = ExtraMetadata::of(info);
        Self {
            extra: ExtraMetadata { place, geo_keys, channel_names, ..ExtraMetadata::default() },
            nodata: data_type.voxel_of("NaN").filter(|_| info.marks_missing()),
            ..Self::new(info.axes, info.shape, data_type)
        }
    }

    /// Gives the array the place that `frame` has among the voxels of a `source`.
    pub fn place(&mut self, source: &ExtraMetadata, frame: Option<Placement>) {
        let frame = frame.map(|it| if self.axes.spatial_rank() == 2 { it.flattened() } else { it });
        let ExtraMetadata { place, geo_keys, .. } = source.clone().of_frame(frame);
        (self.extra.place, self.extra.geo_keys) = (place, geo_keys);
    }

    /// All time points as one array, in which the channels of each follow those of the last.
    pub fn all_channels(&self) -> Block {
        let [channels, z, y, x] = self.shape;
        Block::new([0; 4], [channels.saturating_mul(self.time_points), z, y, x])
    }

    /// Drops the entries for the axes that the array lacks.
    pub fn select<T: Copy>(&self, time: T, czyx: [T; 4]) -> Vec<T> {
        (self.time_points > 1).then_some(time).into_iter().chain(self.axes.select(czyx)).collect()
    }

    pub fn letters(&self) -> Vec<char> {
        self.select('t', ['c', 'z', 'y', 'x'])
    }

    pub fn bounds(&self) -> Block {
        Block::new([0; 4], self.shape)
    }

    /// Saturates at `usize::MAX`.
    pub fn bytes(&self) -> usize {
        self.all_channels().voxels().saturating_mul(self.data_type.size())
    }

    /// The lengths of the axes that the array has.
    pub fn lengths(&self) -> Vec<usize> {
        self.select(self.time_points, self.shape)
    }

    pub fn check(&self, max_bytes: usize) -> Result<()> {
        let Self { axes, shape, data_type, .. } = self;
        check_lengths(&shape.map(|length| length as u64))?;
        let lengths = self.lengths();
        if self.bytes() > max_bytes {
            let limit = max_bytes >> 40;
            return Err(Error::over_limit(format!(
                "{lengths:?} of {data_type} is larger than the limit of {limit} TiB"
            )));
        }
        axes.check_shape(*shape)
    }
}

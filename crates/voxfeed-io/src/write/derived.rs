//! Arrays that are made from a volume, and keep what it means.

use std::path::Path;

use super::{ArraySpec, Writer, replacing};
use crate::{
    Axes, Block, DataType, Placement, Result, Volume, array::extra_metadata::ExtraMetadata,
};

impl Writer {
    /// Starts an array that is made from `source`, in the [format of its extension](Self::create).
    ///
    /// The array has the source's axes, and one for channels if it needs that. With the source's ZYX shape it
    /// has the source's place; otherwise call [`placed`](Self::placed). With the source's type it is taken to hold
    /// stored numbers, and has their fill value, nodata and scaling; for other values use [`computed`](Self::computed).
    ///
    /// # Errors
    ///
    /// If `path` is the source's, lies inside it or holds it, and where [`create`](Self::create) fails.
    pub fn derived(
        path: impl AsRef<Path>,
        source: &Volume,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        let spec = match data_type == source.info().data_type {
            true => ArraySpec::of(source.info()),
            false => Self::spec_of_results(source, data_type),
        };
        Self::start_from(path.as_ref(), source, ArraySpec { shape, ..spec })
    }

    /// Starts an array of values that were computed from `source`. It keeps the source's place, and not its scaling.
    /// Floats have NaN as their nodata if the source can have missing voxels.
    ///
    /// # Errors
    ///
    /// If `path` is the source's, lies inside it or holds it, and where [`create`](Self::create) fails.
    pub fn computed(
        path: impl AsRef<Path>,
        source: &Volume,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        Self::start_from(
            path.as_ref(),
            source,
            ArraySpec { shape, ..Self::spec_of_results(source, data_type) },
        )
    }

    /// Starts an array of values that are computed from the whole of `source`, at all its
    /// [open time points](Volume::open_time_points). In a written block, each time point's channels follow those of the last.
    ///
    /// # Errors
    ///
    /// If `path` is the source's, lies inside it or holds it, and where [`create`](Self::create) fails.
    pub fn for_time_points(
        path: impl AsRef<Path>,
        source: &Volume,
        data_type: DataType,
    ) -> Result<Self> {
        let time_points = source.open_time_points();
        Self::start_from(
            path.as_ref(),
            source,
            ArraySpec { time_points, ..Self::spec_of_results(source, data_type) },
        )
    }

    fn spec_of_results(source: &Volume, data_type: DataType) -> ArraySpec {
        let info = source.info();
        let ExtraMetadata { place, geo_keys, channel_names, .. } = ExtraMetadata::of(info);
        let mut spec = ArraySpec::new(info.axes, info.shape, data_type);
        spec.extra = ExtraMetadata { place, geo_keys, channel_names, ..ExtraMetadata::default() };
        spec.nodata = data_type.voxel_of("NaN").filter(|_| info.marks_missing());
        spec
    }

    /// Starts an array of `spec`, which is still that of `source` in all but its shape.
    pub(super) fn start_from(path: &Path, source: &Volume, mut spec: ArraySpec) -> Result<Self> {
        replacing::check_apart(path, source)?;
        let whole = source.info().shape;
        spec.axes = match (spec.axes, spec.shape[0]) {
            (Axes::Yx, 2..) => Axes::Cyx,
            (Axes::Zyx, 2..) => Axes::Czyx,
            (axes, _) => axes,
        };
        if spec.shape[0] != whole[0] {
            (spec.extra.channel_names, spec.extra.alpha) = Default::default();
        }
        let frame = (spec.shape[1..] == whole[1..]).then_some(Placement::IDENTITY);
        let source_extra = spec.extra.clone();
        Ok(Self { source_extra, ..Self::start(path, spec)? }.placed(frame))
    }

    /// Says where the voxels of a derived array lie among its source's. With `None` it has no place.
    #[must_use]
    pub fn placed(mut self, frame: Option<Placement>) -> Self {
        let frame =
            frame.map(|it| if self.spec.axes.spatial_rank() == 2 { it.flattened() } else { it });
        let ExtraMetadata { place, geo_keys, .. } = self.source_extra.clone().of_frame(frame);
        (self.spec.extra.place, self.spec.extra.geo_keys) = (place, geo_keys);
        self
    }

    /// Records that the voxels are ids, so that a conversion will not average them.
    #[must_use]
    pub fn of_labels(mut self, is_labels: bool) -> Self {
        self.spec.extra.is_labels = is_labels;
        self
    }

    /// Checks that an output at `path` would not change `input`.
    ///
    /// # Errors
    ///
    /// If `path` is the input's, lies inside it or holds it.
    pub fn check_apart(path: impl AsRef<Path>, input: &Volume) -> Result<()> {
        replacing::check_apart(path.as_ref(), input)
    }

    /// Starts an array for a model's `float32` channels over `region` of `source`.
    ///
    /// # Errors
    ///
    /// If `path` is the source's, lies inside it or holds it, and where [`create`](Self::create) fails.
    pub fn for_prediction(path: impl AsRef<Path>, source: &Volume, region: Block) -> Result<Self> {
        let mut spec = Self::spec_of_results(source, DataType::F32);
        spec.axes = if spec.axes.spatial_rank() == 2 { Axes::Cyx } else { Axes::Czyx };
        (spec.shape, spec.extra.channel_names) = (region.shape, Vec::new());
        Ok(Self::start_from(path.as_ref(), source, spec)?.placed(Some(region.frame())))
    }

    /// Starts an array with an id for each voxel of `source`, in the source's place. Ids that are never written are 0.
    ///
    /// # Errors
    ///
    /// If `path` is the source's, lies inside it or holds it, and where [`create`](Self::create) fails.
    pub fn for_labels(
        path: impl AsRef<Path>,
        source: &Volume,
        data_type: DataType,
    ) -> Result<Self> {
        Ok(Self::computed(path, source, source.info().shape, data_type)?.of_labels(true))
    }

    /// Starts an array for a 2D table of what was found in `source`.
    ///
    /// # Errors
    ///
    /// If `path` is the source's, lies inside it or holds it, and where [`create`](Self::create) fails.
    pub fn for_table(
        path: impl AsRef<Path>,
        source: &Volume,
        [rows, columns]: [usize; 2],
        data_type: DataType,
    ) -> Result<Self> {
        replacing::check_apart(path.as_ref(), source)?;
        Self::create(path, Axes::Yx, [1, 1, rows, columns], data_type)
    }
}

//! Arrays that are made from a volume, and keep what it means.

use std::path::Path;

use super::{ArraySpec, OutputArray, Writer, replacing};
use crate::{Block, DataType, Placement, Result, Volume};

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
        Self::of_array(path, OutputArray::derived(source, shape, data_type))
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
        Self::of_array(path, OutputArray::computed(source, shape, data_type))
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
            ArraySpec { time_points, ..ArraySpec::of_results(source.info(), data_type) },
        )
    }

    /// Starts `array`, in the [format of its extension](Self::create).
    ///
    /// # Errors
    ///
    /// If `path` is the array's source, lies inside it or holds it, and where [`create`](Self::create) fails.
    pub fn of_array(path: impl AsRef<Path>, array: OutputArray) -> Result<Self> {
        let OutputArray { mut spec, source, source_extra, frame } = array;
        replacing::check_apart(path.as_ref(), &source)?;
        // The array may still be placed, and a TIFF must know now whether its pages are for ImageJ.
        spec.place(&source_extra, frame.or(Some(Placement::IDENTITY)));
        Ok(Self { source_extra, ..Self::start(path.as_ref(), spec)? }.placed(frame))
    }

    /// Starts an array of `spec`, which is still that of `source` in all but its shape.
    pub(super) fn start_from(path: &Path, source: &Volume, spec: ArraySpec) -> Result<Self> {
        Self::of_array(path, OutputArray::new(source, spec))
    }

    /// Says where the voxels of a derived array lie among its source's. With `None` it has no place.
    #[must_use]
    pub fn placed(mut self, frame: Option<Placement>) -> Self {
        self.spec.place(&self.source_extra, frame);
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
        Self::of_array(path, OutputArray::predicted(source, region, DataType::F32))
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
        lengths: [usize; 2],
        data_type: DataType,
    ) -> Result<Self> {
        Self::of_array(path, OutputArray::table(source, lengths, data_type))
    }
}

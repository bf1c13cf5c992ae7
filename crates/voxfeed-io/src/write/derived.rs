//! Arrays that are made from a volume, and keep what it means.

use std::path::Path;

use super::{Layout, Writer, replacing};
use crate::{Axes, Block, DataType, Placement, Result, Volume, note::Note};

impl Writer {
    /// As [`create`](Self::create), for an array that is made from `source`.
    ///
    /// It has the source's axes, and one for channels if it needs that. If it has the source's ZYX shape, it
    /// has its place; see [`placed`](Self::placed). If it has the source's type, it is taken to hold stored
    /// numbers, and has their fill value, nodata and scaling; see [`computed`](Self::computed).
    /// A `path` that is the source's, lies inside it or holds it is refused.
    pub fn derived(
        path: impl AsRef<Path>,
        source: &Volume,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        let layout = match data_type == source.info().data_type {
            true => Layout::of(source.info()),
            false => Self::layout_of_results(source, data_type),
        };
        Self::start_from(path.as_ref(), source, Layout { shape, ..layout })
    }

    /// As [`derived`](Self::derived), for values that were computed from the source's, whatever their type.
    /// Floats have NaN as their nodata if the source can have missing voxels.
    pub fn computed(
        path: impl AsRef<Path>,
        source: &Volume,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        Self::start_from(
            path.as_ref(),
            source,
            Layout { shape, ..Self::layout_of_results(source, data_type) },
        )
    }

    pub(super) fn layout_of_results(source: &Volume, data_type: DataType) -> Layout {
        let info = source.info();
        let Note { place, geo_keys, channel_names, .. } = Note::of(info);
        let mut layout = Layout::new(info.axes, info.shape, data_type);
        layout.note = Note { place, geo_keys, channel_names, ..Note::default() };
        layout.nodata = data_type.voxel_of("NaN").filter(|_| info.marks_missing());
        layout
    }

    /// Starts an array of `layout`, which is still that of `source` in all but its shape.
    pub(super) fn start_from(path: &Path, source: &Volume, mut layout: Layout) -> Result<Self> {
        replacing::check_apart(path, source)?;
        let whole = source.info().shape;
        layout.axes = match (layout.axes, layout.shape[0]) {
            (Axes::Yx, 2..) => Axes::Cyx,
            (Axes::Zyx, 2..) => Axes::Czyx,
            (axes, _) => axes,
        };
        if layout.shape[0] != whole[0] {
            (layout.note.channel_names, layout.note.alpha) = Default::default();
        }
        let frame = (layout.shape[1..] == whole[1..]).then_some(Placement::IDENTITY);
        let source_note = layout.note.clone();
        Ok(Self { source_note, ..Self::start(path, layout)? }.placed(frame))
    }

    /// Says where the voxels of a derived array lie among its source's. With `None` it has no place.
    #[must_use]
    pub fn placed(mut self, frame: Option<Placement>) -> Self {
        let frame =
            frame.map(|it| if self.layout.axes.spatial_rank() == 2 { it.flattened() } else { it });
        let Note { place, geo_keys, .. } = self.source_note.clone().of_frame(frame);
        (self.layout.note.place, self.layout.note.geo_keys) = (place, geo_keys);
        self
    }

    /// Notes that the voxels are ids, so that a conversion will not average them.
    #[must_use]
    pub fn of_labels(mut self, is_labels: bool) -> Self {
        self.layout.note.is_labels = is_labels;
        self
    }

    /// Refuses `path` if an output there would change `input`: it is the input's, lies inside it or holds it.
    pub fn check_apart(path: impl AsRef<Path>, input: &Volume) -> Result<()> {
        replacing::check_apart(path.as_ref(), input)
    }

    /// As [`computed`](Self::computed), for a model's `float32` channels over `region` of `source`.
    pub fn for_prediction(path: impl AsRef<Path>, source: &Volume, region: Block) -> Result<Self> {
        let mut layout = Self::layout_of_results(source, DataType::F32);
        layout.axes = if layout.axes.spatial_rank() == 2 { Axes::Cyx } else { Axes::Czyx };
        (layout.shape, layout.note.channel_names) = (region.shape, Vec::new());
        Ok(Self::start_from(path.as_ref(), source, layout)?.placed(Some(region.frame())))
    }

    /// As [`derived`](Self::derived), for ids of `source`'s voxels. Those never written are 0.
    pub fn for_labels(
        path: impl AsRef<Path>,
        source: &Volume,
        data_type: DataType,
    ) -> Result<Self> {
        Ok(Self::computed(path, source, source.info().shape, data_type)?.of_labels(true))
    }

    /// As [`derived`](Self::derived), for a 2D table of what was found in `source`.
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

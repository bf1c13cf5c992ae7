use super::ArraySpec;
use crate::{Axes, Block, DataType, Placement, Volume, array::extra_metadata::ExtraMetadata};

/// An array that is to be made from a volume: its shape and type, and what it keeps of the volume's meaning.
///
/// A [`Writer`](super::Writer) or a [`Draft`](super::tiled::Draft) writes it.
#[derive(Clone, Debug)]
#[must_use]
pub struct OutputArray {
    pub(super) spec: ArraySpec,
    pub(super) source: Volume,
    pub(super) source_extra: ExtraMetadata,
    /// Where its voxels lie among the source's, if that is known.
    pub(super) frame: Option<Placement>,
}

impl OutputArray {
    /// An array of the CZYX `shape`. With the source's type it holds stored numbers, and has their
    /// fill value, nodata and scaling. With the source's ZYX shape it has the source's place.
    pub fn derived(source: &Volume, shape: [usize; 4], data_type: DataType) -> Self {
        if data_type != source.info().data_type {
            return Self::computed(source, shape, data_type);
        }
        Self::new(source, ArraySpec { shape, ..ArraySpec::of(source.info()) })
    }

    /// An array of values that were computed from `source`. Floats have NaN as their nodata if the
    /// source can have missing voxels. With the source's ZYX shape it has the source's place.
    pub fn computed(source: &Volume, shape: [usize; 4], data_type: DataType) -> Self {
        Self::new(source, ArraySpec { shape, ..ArraySpec::of_results(source.info(), data_type) })
    }

    /// An array for a model's channels over `region` of `source`. It always has an axis of channels.
    pub fn predicted(source: &Volume, region: Block, data_type: DataType) -> Self {
        let mut spec = ArraySpec::of_results(source.info(), data_type);
        spec.axes = if spec.axes.spatial_rank() == 2 { Axes::Cyx } else { Axes::Czyx };
        (spec.shape, spec.extra.channel_names) = (region.shape, Vec::new());
        Self::new(source, spec).placed(Some(region.frame()))
    }

    /// An array of one id for each voxel of the ZYX box of `region` in `source`.
    pub fn of_ids(source: &Volume, region: Block, data_type: DataType) -> Self {
        let ([_, depth, height, width], mut spec) =
            (region.shape, ArraySpec::of_results(source.info(), data_type));
        spec.axes = if spec.axes.spatial_rank() == 2 { Axes::Yx } else { Axes::Zyx };
        (spec.shape, spec.extra.channel_names) = ([1, depth, height, width], Vec::new());
        Self::new(source, spec).placed(Some(region.frame())).of_labels(true)
    }

    /// A 2D table of what was found in `source`. It has no place.
    pub fn table(source: &Volume, [rows, columns]: [usize; 2], data_type: DataType) -> Self {
        let spec = ArraySpec::new(Axes::Yx, [1, 1, rows, columns], data_type);
        Self { spec, source: source.clone(), source_extra: ExtraMetadata::default(), frame: None }
    }

    /// `spec` is still that of `source` in all but its shape.
    pub(super) fn new(source: &Volume, mut spec: ArraySpec) -> Self {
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
        Self { source_extra: spec.extra.clone(), spec, source: source.clone(), frame }.placed(frame)
    }

    /// Says where the voxels lie among the source's. With `None` the array has no place.
    pub fn placed(mut self, frame: Option<Placement>) -> Self {
        self.spec.place(&self.source_extra, frame);
        Self { frame, ..self }
    }

    /// Records that the voxels are ids, so that a pyramid will not average them.
    pub fn of_labels(mut self, is_labels: bool) -> Self {
        self.spec.extra.is_labels = is_labels;
        self
    }

    /// Makes NaN the fill value and the nodata, if the array holds floats.
    pub fn with_gaps(mut self) -> Self {
        if let Some(nan) =
            self.spec.data_type.voxel_of("NaN").filter(|_| self.spec.data_type.is_float())
        {
            (self.spec.fill, self.spec.nodata) = (nan.clone(), Some(nan));
        }
        self
    }

    /// The CZYX shape.
    pub fn shape(&self) -> [usize; 4] {
        self.spec.shape
    }

    /// The type of the voxels.
    pub fn data_type(&self) -> DataType {
        self.spec.data_type
    }

    /// Whether the voxels are ids.
    pub fn is_labels(&self) -> bool {
        self.spec.extra.is_labels
    }

    /// The bytes of a voxel that is never written.
    pub fn fill(&self) -> &[u8] {
        &self.spec.fill
    }
}

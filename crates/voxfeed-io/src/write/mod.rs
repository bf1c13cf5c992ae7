//! Writes arrays block by block, and shows them under their name only once they are whole.

mod copy;
mod draft;
mod file;
mod layout;
mod mesh;
mod npy;
mod ome;
mod png;
mod pyramid;
mod raw;
mod replacing;
mod scan;
mod shards;
mod signals;
mod tiff;
mod workspace;
mod zarr;

use std::{io, path::Path};

pub use file::OutputFile;
pub(crate) use layout::is_all;
pub use mesh::MeshWriter;
pub use npy::header as npy_header;
pub use pyramid::{Piece, PyramidWriter};
pub use signals::stop_signals;

use self::{draft::Draft, layout::Layout, scan::Scan};
use crate::{Axes, Block, DataType, Error, Placement, Result, Volume, note::Note};

/// The largest array that is written. Anything above it is taken for a mistake.
const MAX_BYTES: usize = 16 << 40;

/// A format that can be written.
trait Sink: Send {
    /// `block` lies in one time point of [`Layout::all_channels`].
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()>;

    /// Stores a byte for each pixel of `block`, if the layout has a mask.
    fn write_mask(&mut self, _block: Block, _mask: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// The grid whose whole cells are the cheapest to write.
    fn grain(&self) -> [usize; 4] {
        [1; 4]
    }

    /// Whether a voxel that is never written reads as `voxel`.
    fn is_background(&self, voxel: &[u8]) -> bool {
        voxel.iter().all(|&byte| byte == 0)
    }

    /// `layout` is the one that it was made for, with the meaning that its voxels have got since.
    fn finish(self: Box<Self>, _layout: &Layout) -> io::Result<()> {
        Ok(())
    }
}

/// An array being written. Dropping it before [`finish`](Self::finish) leaves nothing behind.
///
/// ```
/// # mod voxfeed { pub use voxfeed_io as io; }
/// use voxfeed::io::{Axes, Block, DataType, Volume, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("image.zarr");
/// let mut writer = Writer::create(&path, Axes::Yx, [1, 1, 2, 2], DataType::U8)?;
/// writer.write(Block::new([0; 4], [1, 1, 2, 2]), &[1, 2, 3, 4])?;
/// writer.finish()?;
/// assert_eq!(Volume::open(&path)?.info().shape, [1, 1, 2, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer {
    sink: Box<dyn Sink>,
    draft: Draft,
    layout: Layout,
    /// That of the volume that it is made from.
    source_note: Note,
}

impl Writer {
    /// Starts an array of the CZYX `shape`. The extension, in any case, picks the format:
    ///
    /// - `.npy`
    /// - `.zarr`: a plain Zarr v3 array.
    /// - `.tif` or `.tiff`: uncompressed, and BigTIFF if need be. `bool` becomes `uint8`.
    /// - `.png`: one slice of `uint8` or `uint16`, with 1 to 4 channels. `bool` becomes `uint8`.
    ///
    /// A file, a Zarr array or a [`PyramidWriter`]'s image at `path` will be replaced. A folder
    /// that holds anything else is refused.
    pub fn create(
        path: impl AsRef<Path>,
        axes: Axes,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        Self::start(path.as_ref(), Layout::new(axes, shape, data_type))
    }

    /// As [`create`](Self::create), for Zarr in uncompressed chunks of 128³. Of all layouts, it gives
    /// random crops from a local disk fastest.
    pub fn uncompressed_zarr(
        path: impl AsRef<Path>,
        axes: Axes,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        Self::start_as(
            path.as_ref(),
            Layout::new(axes, shape, data_type),
            zarr::create_uncompressed,
        )
    }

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

    fn layout_of_results(source: &Volume, data_type: DataType) -> Layout {
        let info = source.info();
        let Note { place, geo_keys, channel_names, .. } = Note::of(info);
        let mut layout = Layout::new(info.axes, info.shape, data_type);
        layout.note = Note { place, geo_keys, channel_names, ..Note::default() };
        layout.nodata = data_type.voxel_of("NaN").filter(|_| info.marks_missing());
        layout
    }

    /// Starts an array of `layout`, which is still that of `source` in all but its shape.
    fn start_from(path: &Path, source: &Volume, mut layout: Layout) -> Result<Self> {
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

    fn start(path: &Path, layout: Layout) -> Result<Self> {
        let create = match extension(path).as_str() {
            "npy" => npy::create,
            "zarr" => zarr::create,
            "tif" | "tiff" => tiff::create,
            "png" => png::create,
            _ => {
                let reason =
                    "unknown output format: the name must end in .npy, .zarr, .tif or .png";
                return Err(Error::invalid(path.display(), reason));
            }
        };
        Self::start_as(path, layout, create)
    }

    fn start_as(
        path: &Path,
        layout: Layout,
        create: fn(&Path, &Layout) -> io::Result<Box<dyn Sink>>,
    ) -> Result<Self> {
        let refuse = |reason: String| Error::invalid(path.display(), reason);
        layout.check(MAX_BYTES).map_err(refuse)?;
        let draft = Draft::new(path)?;
        let sink = create(&draft.path(), &layout).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidInput => refuse(cause.to_string()),
            _ => draft.error(cause),
        })?;
        Ok(Self { sink, draft, layout, source_note: Note::default() })
    }

    /// Stores `voxels`, in C order, at `block`. Voxels that are never written are zero, or a Zarr
    /// array's fill value.
    pub fn write(&mut self, block: Block, voxels: &[u8]) -> Result<()> {
        let bounds = self.layout.all_channels();
        let is_inside = block.voxels() == 0 || block.intersect(&bounds) == Some(block);
        if !is_inside || voxels.len() != block.voxels() * self.layout.data_type.size() {
            let (bytes, shape) = (voxels.len(), bounds.shape);
            return Err(self
                .draft
                .refusal(format!("cannot write {bytes} bytes as {block:?} of {shape:?}")));
        }
        if voxels.is_empty() {
            return Ok(());
        }
        self.sink.write(block, voxels).map_err(|cause| self.draft.error(cause))
    }

    /// Moves the array to its path.
    pub fn finish(self) -> Result<()> {
        self.sink.finish(&self.layout).map_err(|cause| self.draft.error(cause))?;
        self.draft.publish()
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A format's refusal of an array that it cannot hold.
fn unfit(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason)
}

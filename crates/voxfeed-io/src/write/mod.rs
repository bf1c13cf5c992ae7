//! Writes arrays block by block, and shows them under their name only once they are whole.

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
mod tiff;
mod zarr;

use std::{io, ops::ControlFlow, path::Path};

pub use file::OutputFile;
pub use mesh::MeshWriter;
pub use npy::header as npy_header;
pub use pyramid::PyramidWriter;

use self::{draft::Draft, layout::Layout, scan::Scan};
use crate::{Axes, Block, DataType, Error, Result, Volume};

/// The largest array that is written. Anything above it is taken for a mistake.
const MAX_BYTES: usize = 16 << 40;

/// A format that can be written.
trait Sink: Send {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()>;

    /// The grid whose whole cells are the cheapest to write.
    fn grain(&self) -> [usize; 4] {
        [1; 4]
    }

    /// Whether a voxel that is never written reads as `voxel`.
    fn is_background(&self, voxel: &[u8]) -> bool {
        voxel.iter().all(|&byte| byte == 0)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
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
}

impl Writer {
    /// Starts an array of the CZYX `shape`. The extension, in any case, picks the format:
    ///
    /// - `.npy`
    /// - `.zarr`: a plain Zarr v3 array.
    /// - `.tif` or `.tiff`: uncompressed, and BigTIFF if need be. `bool` becomes `uint8`.
    /// - `.png`: one slice of `uint8` or `uint16`, with 1 to 4 channels.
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
    /// It has the source's axes, and one for channels if it needs that. A Zarr array of the same type
    /// has its fill value. A `path` that is the source's, lies inside it or holds it is refused.
    pub fn derived(
        path: impl AsRef<Path>,
        source: &Volume,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        let (path, info) = (path.as_ref(), source.info());
        replacing::check_apart(path, info)?;
        let axes = match (info.axes, shape[0]) {
            (Axes::Yx, 2..) => Axes::Cyx,
            (Axes::Zyx, 2..) => Axes::Czyx,
            (axes, _) => axes,
        };
        let mut layout = Layout::new(axes, shape, data_type);
        if data_type == info.data_type {
            layout.fill.clone_from(&info.fill);
        }
        Self::start(path, layout)
    }

    /// As [`derived`](Self::derived), for ids of `source`'s voxels. Those never written are 0.
    pub fn for_labels(
        path: impl AsRef<Path>,
        source: &Volume,
        data_type: DataType,
    ) -> Result<Self> {
        let info = source.info();
        replacing::check_apart(path.as_ref(), info)?;
        Self::create(path, info.axes, info.shape, data_type)
    }

    /// As [`derived`](Self::derived), for a 2D table of what was found in `source`.
    pub fn for_table(
        path: impl AsRef<Path>,
        source: &Volume,
        [rows, columns]: [usize; 2],
        data_type: DataType,
    ) -> Result<Self> {
        replacing::check_apart(path.as_ref(), source.info())?;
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
        Ok(Self { sink, draft, layout })
    }

    /// Stores `voxels`, in C order, at `block`. Voxels that are never written are zero, or a Zarr
    /// array's fill value.
    pub fn write(&mut self, block: Block, voxels: &[u8]) -> Result<()> {
        let bounds = self.layout.bounds();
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

    /// Fills the whole array with the box of `source` that starts at the CZYX `origin`, in bounded
    /// memory, and [finishes](Self::finish).
    ///
    /// `progress` is told the fraction that is done, and may break off, which is an error.
    pub fn copy(
        mut self,
        source: &Volume,
        origin: [i64; 4],
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<()> {
        let (info, data_type) = (source.info(), self.layout.data_type);
        if info.data_type != data_type {
            return Err(self
                .draft
                .refusal(format!("cannot copy {} as {data_type}", info.data_type)));
        }
        let scan = Scan {
            volume: source,
            grain: self.sink.grain(),
            skips_fill: self.sink.is_background(&info.fill),
            draft: &self.draft,
        };
        let store = |piece: Block, voxels: &[u8]| {
            let at = std::array::from_fn(|axis| piece.origin[axis] - origin[axis]);
            let written = self.sink.write(Block::new(at, piece.shape), voxels);
            written.map_err(|cause| self.draft.error(cause))
        };
        scan.run(&[Block::new(origin, self.layout.shape)], store, progress)?;
        self.finish()
    }

    /// Moves the array to its path.
    pub fn finish(self) -> Result<()> {
        self.sink.finish().map_err(|cause| self.draft.error(cause))?;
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

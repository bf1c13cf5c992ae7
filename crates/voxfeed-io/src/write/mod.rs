//! Writes arrays block by block, and shows them under their name only once they are whole.

mod copy;
mod derived;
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
use crate::{Axes, Block, DataType, Error, Result, note::Note};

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

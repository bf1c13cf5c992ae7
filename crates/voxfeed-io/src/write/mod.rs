//! Writes arrays block by block, and shows them under their name only once they are whole.

mod copy;
mod derived;
mod file;
mod gzip;
mod mesh;
mod nifti;
mod npy;
mod ome;
mod output_array;
mod pending;
mod png;
mod pyramid;
mod raw;
mod replacing;
mod sharding;
mod shards;
mod spec;
mod staging;
mod tiff;
pub mod tiled;
mod traversal;
mod zarr;

use std::{io, ops::ControlFlow, path::Path};

pub use file::OutputFile;
pub use mesh::MeshWriter;
pub use npy::npy_header;
pub use output_array::OutputArray;
pub use pyramid::{Piece, PyramidWriter};

use self::{pending::PendingOutput, spec::ArraySpec, traversal::Traversal};
use crate::{
    Axes, Block, DataType, Error, Result, array::extra_metadata::ExtraMetadata,
    formats::has_extension,
};

/// The largest array that is written. Anything above it is taken for a wrong shape.
const MAX_BYTES: usize = 16 << 40;

/// A format that can be written.
trait Sink: Send {
    /// `block` lies in one time point of [`ArraySpec::all_channels`].
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()>;

    /// Stores a byte for each pixel of `block`, if the array has a mask.
    fn write_mask(&mut self, _block: Block, _mask: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// The grid whose whole cells are the cheapest to write.
    fn write_unit(&self) -> [usize; 4] {
        [1; 4]
    }

    /// Whether a voxel that is never written reads as `voxel`.
    fn is_background(&self, voxel: &[u8]) -> bool {
        voxel.iter().all(|&byte| byte == 0)
    }

    /// `spec` is the one that it was made for, with the meaning that its voxels have got since.
    fn finish(&mut self, _spec: &ArraySpec) -> io::Result<()> {
        Ok(())
    }

    /// Compresses the finished file, if the format does that last. `goes_on` is asked now and then.
    fn pack(&mut self, _goes_on: &mut dyn FnMut() -> bool) -> io::Result<()> {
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
    output: PendingOutput,
    spec: ArraySpec,
    /// The metadata of the volume that the array is made from.
    source_extra: ExtraMetadata,
}

impl Writer {
    /// Starts an array of the CZYX `shape`. The extension, in any case, picks the format:
    ///
    /// - `.npy`
    /// - `.zarr`: a plain Zarr v3 array.
    /// - `.tif` or `.tiff`: uncompressed, and BigTIFF if need be. `bool` becomes `uint8`.
    /// - `.nii` or `.nii.gz`: NIfTI, with channels as its fourth axis. `bool` becomes `uint8`, and `float16` becomes `float32`.
    /// - `.png`: one slice of `uint8` or `uint16`, with 1 to 4 channels. `bool` becomes `uint8`.
    ///
    /// A file, a Zarr array or a [`PyramidWriter`]'s image at `path` will be replaced. A folder
    /// that holds anything else is refused.
    ///
    /// # Errors
    ///
    /// If the extension is unknown, the format cannot hold the array, or `path` is not writable or must not be replaced.
    pub fn create(
        path: impl AsRef<Path>,
        axes: Axes,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        Self::start(path.as_ref(), ArraySpec::new(axes, shape, data_type))
    }

    /// Starts a Zarr array of the CZYX `shape` in uncompressed chunks of 128³. Of all layouts, that gives
    /// random crops from a local disk fastest.
    ///
    /// # Errors
    ///
    /// If the array is larger than 16 TiB, or `path` is not writable or must not be replaced.
    pub fn uncompressed_zarr(
        path: impl AsRef<Path>,
        axes: Axes,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        Self::start_as(
            path.as_ref(),
            ArraySpec::new(axes, shape, data_type),
            zarr::create_uncompressed,
        )
    }

    fn start(path: &Path, spec: ArraySpec) -> Result<Self> {
        let create = match extension(path).as_str() {
            "npy" => npy::create,
            "zarr" => zarr::create,
            "tif" | "tiff" => tiff::create,
            "png" => png::create,
            "nii" => nifti::create,
            "gz" if has_extension(&path.to_string_lossy(), &["nii.gz"]) => nifti::create_compressed,
            _ => {
                let reason = "unknown output format: the name must end in .npy, .zarr, .tif, .png, .nii or .nii.gz";
                return Err(Error::unsupported(reason).at(path.display()));
            }
        };
        Self::start_as(path, spec, create)
    }

    fn start_as(
        path: &Path,
        spec: ArraySpec,
        create: fn(&Path, &ArraySpec) -> Result<Box<dyn Sink>>,
    ) -> Result<Self> {
        spec.check(MAX_BYTES).map_err(|error| error.at(path.display()))?;
        let output = PendingOutput::new(path)?;
        let sink = create(&output.path(), &spec).map_err(|cause| output.error(cause))?;
        Ok(Self { sink, output, spec, source_extra: ExtraMetadata::default() })
    }

    /// Stores `voxels`, in C order, at `block`. Voxels that are never written are zero, or a Zarr
    /// array's fill value.
    ///
    /// # Errors
    ///
    /// If `block` leaves the array, `voxels` do not fill it, or the disk refuses them.
    pub fn write(&mut self, block: Block, voxels: &[u8]) -> Result<()> {
        let bounds = self.spec.all_channels();
        let is_inside = block.voxels() == 0 || block.intersect(&bounds) == Some(block);
        if !is_inside || voxels.len() != block.voxels() * self.spec.data_type.size() {
            let (bytes, shape) = (voxels.len(), bounds.shape);
            let message = format!("cannot write {bytes} bytes as {block:?} of {shape:?}");
            return Err(self.output.error(Error::invalid_input(message)));
        }
        if voxels.is_empty() {
            return Ok(());
        }
        self.sink.write(block, voxels).map_err(|cause| self.output.error(cause))
    }

    /// Moves the finished array to its path.
    ///
    /// # Errors
    ///
    /// If the array cannot be synced or moved. What was at the path then stays.
    pub fn finish(self) -> Result<()> {
        self.finish_unless(|| ControlFlow::Continue(()))
    }

    /// Does what [`finish`](Self::finish) does, unless `progress` breaks off while a `.nii.gz` is
    /// being compressed.
    ///
    /// # Errors
    ///
    /// If `progress` breaks off, and where [`finish`](Self::finish) fails.
    pub fn finish_unless(self, mut progress: impl FnMut() -> ControlFlow<()>) -> Result<()> {
        let Self { mut sink, output, spec, .. } = self;
        let finished =
            sink.finish(&spec).and_then(|()| sink.pack(&mut || progress().is_continue()));
        drop(sink);
        finished.map_err(|cause| output.error(cause))?;
        output.publish()
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

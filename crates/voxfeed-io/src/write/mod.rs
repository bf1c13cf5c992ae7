//! Writes arrays block by block, and shows them under their name only once they are whole.

mod npy;
mod zarr;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{Axes, Block, DataType, Error, Result, axes::check_lengths, formats, store::Location};

/// The largest array that is written. Anything above it is taken for a mistake.
const MAX_BYTES: usize = 16 << 40;

/// A format that can be written.
trait Sink: Send {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()>;
}

/// An array being written. Dropping it before [`finish`](Self::finish) leaves nothing behind.
///
/// ```
/// use voxfeed_io::{Axes, Block, DataType, Volume, Writer};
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
    /// Beside `path`, so that the last step is a rename within one file system.
    draft_folder: TempDir,
    path: PathBuf,
    bounds: Block,
    data_type: DataType,
}

impl Writer {
    const DRAFT: &str = "draft";

    /// Starts an array of the CZYX `shape`. The extension picks the format: `.npy`, or `.zarr` for Zarr v3.
    ///
    /// A file or a Zarr array at `path` will be replaced. Any other folder is refused.
    pub fn create(
        path: impl AsRef<Path>,
        axes: Axes,
        shape: [usize; 4],
        data_type: DataType,
    ) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |reason: String| Err(Error::invalid(path.display(), reason));
        let bounds = Block::new([0; 4], shape);
        let lengths = axes.select(shape);
        if bounds.voxels().saturating_mul(data_type.size()) > MAX_BYTES {
            return refuse(format!(
                "{lengths:?} of {data_type} is larger than the limit of 16 TiB"
            ));
        }
        if lengths.iter().product::<usize>() != bounds.voxels() {
            return refuse(format!(
                "the CZYX shape {shape:?} has an axis that {} lacks",
                axes.letters()
            ));
        }
        if let Err(reason) = check_lengths(&shape.map(|length| length as u64)) {
            return refuse(reason);
        }
        let create = match Location::Local(path.into()).extension().as_str() {
            "npy" => npy::create,
            "zarr" => zarr::create,
            _ => return refuse("unknown output format: the name must end in .npy or .zarr".into()),
        };
        if path.is_dir() && !formats::zarr::is_array(path) {
            return refuse("this folder is not a Zarr array, so it is not replaced".into());
        }

        let failed = |cause| Error::io(path, cause);
        let parent = path.parent().unwrap_or(Path::new("."));
        let draft_folder = TempDir::with_prefix_in(".voxfeed-", parent).map_err(failed)?;
        let sink = create(&draft_folder.path().join(Self::DRAFT), axes, shape, data_type)
            .map_err(failed)?;
        Ok(Self { sink, draft_folder, path: path.into(), bounds, data_type })
    }

    /// Stores `voxels`, in C order, at `block`. Voxels that are never written are zero.
    pub fn write(&mut self, block: Block, voxels: &[u8]) -> Result<()> {
        let is_inside = block.voxels() == 0 || block.intersect(&self.bounds) == Some(block);
        if !is_inside || voxels.len() != block.voxels() * self.data_type.size() {
            let reason = format!(
                "cannot write {} bytes as {block:?} of {:?}",
                voxels.len(),
                self.bounds.shape
            );
            return Err(Error::invalid(self.path.display(), reason));
        }
        if voxels.is_empty() {
            return Ok(());
        }
        self.sink.write(block, voxels).map_err(|cause| Error::io(&self.path, cause))
    }

    /// Moves the array to its path.
    pub fn finish(self) -> Result<()> {
        drop(self.sink);
        replace(&self.draft_folder, &self.path).map_err(|cause| Error::io(&self.path, cause))
    }
}

fn replace(draft_folder: &TempDir, path: &Path) -> io::Result<()> {
    let draft = draft_folder.path().join(Writer::DRAFT);
    if !path.exists() || (draft.is_file() && path.is_file()) {
        return fs::rename(draft, path);
    }
    // A rename cannot replace a folder, so the old array steps aside until the new one is in place.
    let old = draft_folder.path().join("old");
    fs::rename(path, &old)?;
    fs::rename(draft, path).or_else(|error| fs::rename(old, path).and(Err(error)))
}

use std::{ops::ControlFlow, path::Path};

use voxfeed_io::{Block, DataType, Piece, PyramidWriter, Volume, Writer};
use voxfeed_kernels::{
    DeviceArray,
    filter::{Gaps, Pooling, downsample_present},
};

use crate::{Crop, Device, Error, Result, crop::Values, image::element_type, sampler::Sampler};

/// The pieces in which scaled values are computed, in 2D and in 3D.
const PIECES: [[usize; 3]; 2] = [[1, 4096, 4096], [64, 512, 512]];
const CACHE_BYTES: usize = 256 << 20;

/// Streams a volume of any size into sharded OME-Zarr with a pyramid, or into a single file.
///
/// ```
/// # mod voxfeed { pub use {voxfeed_io::{self as io, Volume}, voxfeed_ops::Conversion}; }
/// use voxfeed::{Conversion, Volume, io::Reader};
///
/// # let path = std::env::temp_dir().join(format!("conversion-{}.zarr", std::process::id()));
/// let ids = Volume::from_vec(&[2, 2], vec![7u8, 7, 0, 9])?;
/// Conversion::new(&ids).labels(true).levels(2).write(&path)?;
///
/// let coarse = Volume::open(&path)?.level(1)?;
/// assert_eq!(Reader::builder().build()?.read(&coarse, coarse.info().bounds())?, [7]);
/// # std::fs::remove_dir_all(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Conversion<'a> {
    source: &'a Volume,
    is_labels: bool,
    levels: Option<usize>,
    device: Option<Device>,
    progress: Box<dyn FnMut(f64) -> ControlFlow<()> + 'a>,
}

impl<'a> Conversion<'a> {
    /// Converts all of `source`: every time point unless one was chosen, and an OME-Zarr image's
    /// label images.
    pub fn new(source: &'a Volume) -> Self {
        let progress = Box::new(|_| ControlFlow::Continue(()));
        Self { source, is_labels: source.info().is_labels, levels: None, device: None, progress }
    }

    /// Whether the voxels are ids. A coarse id is the most frequent of its 2 × 2 × 2, and the least
    /// such. Any other coarse voxel is their mean, rounded to the nearest with halves going up.
    /// Missing voxels are left out of both. By default the source's metadata decides.
    pub fn labels(mut self, is_labels: bool) -> Self {
        self.is_labels = is_labels;
        self
    }

    /// Sets the number of levels, level 0 included. By default the last is the first to fit in one
    /// chunk.
    pub fn levels(mut self, levels: usize) -> Self {
        self.levels = Some(levels);
        self
    }

    /// Sets the device that computes the levels. The default is [`Device::best`].
    pub fn device(mut self, device: &Device) -> Self {
        self.device = Some(device.clone());
        self
    }

    /// Calls `progress` with the fraction that is done, after each piece. If it breaks off, the
    /// conversion fails.
    pub fn progress(mut self, progress: impl FnMut(f64) -> ControlFlow<()> + 'a) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Writes a pyramid if `path` ends in `.zarr`, and otherwise level 0 in a [`Writer`]'s format.
    ///
    /// # Errors
    ///
    /// If the source cannot be read, labels are not integers, the format cannot hold the volume or
    /// so many levels, `path` cannot be written, or `progress` breaks off. `path` then stays as it
    /// was.
    pub fn write(self, path: impl AsRef<Path>) -> Result<()> {
        let (path, info) = (path.as_ref(), self.source.info());
        if self.is_labels {
            info.check_holds_ids()?;
        }
        let has_extension =
            |extension| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension));
        if has_extension("zarr") {
            return self.write_pyramid(path);
        }
        if let Some(levels) = self.levels.filter(|&levels| levels != 1) {
            let path = path.display();
            return Err(Error::Invalid(format!("{path}: only .zarr can have {levels} levels")));
        }
        // These two formats cannot note a scaling.
        if info.scaling.is_some() && (has_extension("npy") || has_extension("png")) {
            return self.write_scaled(path);
        }
        Ok(Writer::copy_all(path, self.source, self.progress)?)
    }

    fn write_pyramid(self, path: &Path) -> Result<()> {
        let client = self.device.map_or_else(Device::best, Ok)?.client();
        let halve =
            |Piece { level, is_labels, shape: [c, z, y, x], voxels, .. }: Piece| -> Result<_> {
                let reduction = if is_labels { Pooling::Mode } else { Pooling::Mean };
                let gaps =
                    level.nodata.as_deref().map(Gaps::Nodata).or(level.alpha.map(Gaps::Alpha));
                let fine = DeviceArray::upload(
                    &client,
                    element_type(level.data_type)?,
                    [1, c, z, y, x],
                    voxels,
                )?;
                let coarse = downsample_present(&fine, reduction, gaps.unwrap_or(Gaps::None))?;
                Ok(coarse.into_bytes()?)
            };

        let mut writer = PyramidWriter::new(self.source, self.is_labels);
        if let Some(levels) = self.levels {
            writer = writer.levels(levels);
        }
        writer.write(path, halve, self.progress)
    }

    fn write_scaled(mut self, path: &Path) -> Result<()> {
        let mut writer = Writer::for_time_points(path, self.source, DataType::F32)?;
        let mut sampler =
            Sampler::with_cache(&self.device.map_or_else(Device::best, Ok)?, CACHE_BYTES)?;
        let (info, mut done) = (self.source.info(), 0);
        let (rank, channels) = (info.axes.spatial_rank(), info.shape[0]);
        let [depth, height, width] = PIECES[rank - 2];
        for (time, source) in self.source.each_time_point().enumerate() {
            let source = source?;
            for piece in
                info.bounds().split([channels, depth, height.div_ceil(channels.max(1)), width])
            {
                let values = sampler.sample(&[Crop::of_block(&source, piece)], Values::Float)?;
                let [_, z, y, x] = piece.origin;
                writer.write(
                    Block::new([(time * channels) as i64, z, y, x], piece.shape),
                    &values.into_bytes()?,
                )?;
                done += piece.voxels();
                let all = info.bounds().voxels() * self.source.open_time_points();
                if (self.progress)(done as f64 / all as f64).is_break() {
                    return Err(Error::interrupted(path.display()));
                }
            }
        }
        Ok(writer.finish()?)
    }
}

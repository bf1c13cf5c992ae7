use std::{ops::ControlFlow, path::Path};

use voxfeed_io::{PyramidWriter, Volume, Writer};
use voxfeed_kernels::{
    DeviceArray,
    filter::{Reduction, downsample},
};

use crate::{Device, Error, Result, image::element_type};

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
    /// Converts all of `source`.
    pub fn new(source: &'a Volume) -> Self {
        let progress = Box::new(|_| ControlFlow::Continue(()));
        Self { source, is_labels: false, levels: None, device: None, progress }
    }

    /// Takes the voxels for ids: a coarse voxel is the most frequent of its 2 × 2 × 2, and the
    /// least such. By default it is their mean, rounded to the nearest with halves going up.
    pub fn labels(mut self, is_labels: bool) -> Self {
        self.is_labels = is_labels;
        self
    }

    /// The number of levels, level 0 included. By default the last is the first to fit in one chunk.
    pub fn levels(mut self, levels: usize) -> Self {
        self.levels = Some(levels);
        self
    }

    /// Where the levels are computed. The default is [`Device::best`].
    pub fn device(mut self, device: &Device) -> Self {
        self.device = Some(device.clone());
        self
    }

    /// Is told the fraction that is done, after each piece. If it breaks off, the conversion fails.
    pub fn progress(mut self, progress: impl FnMut(f64) -> ControlFlow<()> + 'a) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Writes a pyramid if `path` ends in `.zarr`, and otherwise level 0 in a [`Writer`]'s format.
    ///
    /// A failure leaves `path` as it was.
    pub fn write(self, path: impl AsRef<Path>) -> Result<()> {
        let (path, info) = (path.as_ref(), self.source.info());
        if self.is_labels && info.data_type.is_float() {
            let (location, data_type) = (&info.location, info.data_type);
            return Err(Error::Invalid(format!(
                "{location}: labels must be integers, not {data_type}"
            )));
        }
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zarr")) {
            return self.write_pyramid(path);
        }
        if let Some(levels) = self.levels.filter(|&levels| levels != 1) {
            let path = path.display();
            return Err(Error::Invalid(format!("{path}: only .zarr can have {levels} levels")));
        }
        let writer = Writer::derived(path, self.source, info.shape, info.data_type)?;
        Ok(writer.copy(self.source, [0; 4], self.progress)?)
    }

    fn write_pyramid(self, path: &Path) -> Result<()> {
        let (reduction, name) =
            if self.is_labels { (Reduction::Mode, "mode") } else { (Reduction::Mean, "mean") };
        let client = self.device.map_or_else(Device::best, Ok)?.client();
        let element = element_type(self.source.info().data_type)?;
        let halve = |[c, z, y, x]: [usize; 4], voxels: &[u8]| -> Result<_> {
            let fine = DeviceArray::upload(&client, element, [1, c, z, y, x], voxels)?;
            Ok(client.read_one(downsample(&fine, reduction)?.handle().clone())?)
        };

        let mut writer = PyramidWriter::new(self.source, name);
        if let Some(levels) = self.levels {
            writer = writer.levels(levels);
        }
        writer.write(path, halve, self.progress)
    }
}

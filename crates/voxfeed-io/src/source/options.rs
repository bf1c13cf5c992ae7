use std::{path::Path, sync::Arc};

use crate::{Error, RemoteOptions, Result, store::Location};

/// Where chunks are decompressed on their way to a device. The voxels are the same either way.
///
/// A [`Reader`](crate::Reader) reads into host memory, and so always decompresses on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decode {
    /// Wherever it is faster: a GPU takes LZW in large boxes or small local 2D tiles, and the host all else.
    #[default]
    Auto,
    /// On the host, by the reader's workers.
    Host,
    /// On the device, in kernels, which exist for TIFF's LZW, and for LZ4 as numcodecs and Blosc frame it. Any other
    /// compression is an error.
    Device,
}

/// What the axis after x, y and z holds in a NIfTI, NRRD, MetaImage or MRC file that does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FourthAxis {
    /// Channels, such as the modalities of one patient.
    Channels,
    /// Time points, as in fMRI.
    Time,
}

/// Chooses a part of a file, and says what its metadata leaves open.
///
/// ```no_run
/// # mod voxfeed { pub use voxfeed_io as io; }
/// use voxfeed::io::OpenOptions;
///
/// let nuclei = OpenOptions::default().level(2).time(10).channels([1]).open("s3://bucket/embryo.zarr")?;
/// # Ok::<(), voxfeed_io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    pub(crate) level: usize,
    pub(crate) time: Option<usize>,
    pub(crate) series: Option<usize>,
    pub(crate) stored: bool,
    pub(crate) strided_levels: bool,
    /// Whether a TIFF is its first page, whatever follows.
    pub(crate) first_page_only: bool,
    pub(crate) rgb: bool,
    pub(crate) channels: Option<Box<[usize]>>,
    pub(crate) channel_axis: Option<usize>,
    pub(crate) fourth_axis: Option<FourthAxis>,
    /// The path of the array within a container, such as an HDF5 file.
    pub(crate) inner_path: Option<Box<str>>,
    /// Shared, since every volume keeps its options.
    pub(crate) remote: Option<Arc<RemoteOptions>>,
    pub(crate) decode: Decode,
}

impl OpenOptions {
    /// Picks a level of the pyramid. The default is 0, the finest.
    pub fn level(mut self, level: usize) -> Self {
        self.level = level;
        self
    }

    /// Picks a time point. Without one, a volume shows the first, and a conversion keeps all.
    pub fn time(mut self, time: usize) -> Self {
        self.time = Some(time);
        self
    }

    /// Picks one of a file's separate images. The default is 0, the first.
    pub fn series(mut self, series: usize) -> Self {
        self.series = Some(series);
        self
    }

    /// Gives the stored numbers, and ignores the scale and offset that the file has for them.
    pub fn stored(mut self, stored: bool) -> Self {
        self.stored = stored;
        self
    }

    /// Says that a pyramid was made by taking every n-th voxel, so that all levels start at one voxel's centre.
    ///
    /// By default, levels whose metadata has no translation cover the same box, as means do.
    pub fn strided_levels(mut self, are_strided: bool) -> Self {
        self.strided_levels = are_strided;
        self
    }

    /// Takes only these channels, in this order. The default is all.
    pub fn channels(mut self, channels: impl IntoIterator<Item = usize>) -> Self {
        self.channels = Some(channels.into_iter().collect());
        self
    }

    /// These options for all channels, and the [channels](Self::channels) that they had picked.
    pub fn split_channels(mut self) -> (Self, Option<Box<[usize]>>) {
        let picks = self.channels.take();
        (self, picks)
    }

    /// Gives three channels, among which [`channels`](Self::channels) then picks. Grey is repeated, alpha
    /// is dropped, and a PNG's palette gives its colours. Any other array fails to open, unless it has three.
    pub fn rgb(mut self, is_rgb: bool) -> Self {
        self.rgb = is_rgb;
        self
    }

    /// Takes the stored axis `axis` of a Zarr, N5, HDF5 or `.npy` array as channels.
    pub fn channels_at(mut self, axis: usize) -> Self {
        self.channel_axis = Some(axis);
        self
    }

    /// Says what the fourth axis of a NIfTI, NRRD, MetaImage or MRC file holds. The default is channels.
    pub fn fourth_axis(mut self, holds: FourthAxis) -> Self {
        self.fourth_axis = Some(holds);
        self
    }

    /// Sets how a URL is reached: credentials, retries and the disk cache.
    pub fn remote(mut self, remote: RemoteOptions) -> Self {
        self.remote = Some(Arc::new(remote));
        self
    }

    /// Sets whether the volume's chunks are decompressed on the host or on the device.
    pub fn decode(mut self, decode: Decode) -> Self {
        self.decode = decode;
        self
    }

    /// The file or folder at a path or URL, from which bytes can be read with these options' credentials.
    ///
    /// # Errors
    ///
    /// If a path does not exist, or a URL or the options for it are not valid.
    pub fn locate(&self, name: &Path) -> Result<Location> {
        Location::new(name, self.remote.as_deref().unwrap_or(&RemoteOptions::default()))
    }

    /// These options for the array at `path` within a container.
    pub(crate) fn inside(&self, path: &str) -> Self {
        Self { inner_path: Some(path.into()), ..self.clone() }
    }

    pub(crate) fn first_page() -> Self {
        Self { first_page_only: true, ..Self::default() }
    }

    /// The options for the labels of the image that these options open.
    pub(crate) fn for_labels(&self) -> Self {
        Self {
            rgb: false,
            channels: None,
            channel_axis: None,
            time: None,
            series: None,
            ..self.clone()
        }
    }

    /// For a format: the level to open, of a file that has `levels`.
    ///
    /// # Errors
    ///
    /// If the file lacks the level that was asked for.
    pub fn level_of(&self, levels: usize) -> Result<usize> {
        one_of("level", self.level, levels)
    }

    /// For a format: the time point to open, of a file that has `time_points`.
    ///
    /// # Errors
    ///
    /// If the file lacks the time point that was asked for.
    pub fn time_of(&self, time_points: usize) -> Result<usize> {
        one_of("time point", self.time.unwrap_or(0), time_points)
    }

    /// For a format: the image to open, of a file that has `series` separate ones.
    ///
    /// # Errors
    ///
    /// If the file lacks the series that was asked for.
    pub fn series_of(&self, series: usize) -> Result<usize> {
        one_of("series", self.series.unwrap_or(0), series)
    }

    /// What decides which voxels of a file are opened.
    pub(crate) fn selection(&self) -> String {
        let Self { level, time, series, channels, channel_axis, .. } = self;
        // Saved class indices hold a hash of this text, so an option that is not set adds nothing to it.
        let fourth_axis = self.fourth_axis.map(|axis| format!(" {axis:?}")).unwrap_or_default();
        let inner = self.inner_path.as_ref().map(|path| format!(" {path:?}")).unwrap_or_default();
        let rgb = if self.rgb { " rgb" } else { "" };
        format!(
            "{level} {} {} {channels:?} {channel_axis:?}{fourth_axis}{inner}{rgb}",
            time.unwrap_or(0),
            series.unwrap_or(0)
        )
    }
}

fn one_of(what: &str, chosen: usize, count: usize) -> Result<usize> {
    if chosen < count {
        Ok(chosen)
    } else {
        Err(Error::invalid_input(format!(
            "there is no {what} {chosen}: it has {count}, counted from 0"
        )))
    }
}

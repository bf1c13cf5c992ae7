//! The arguments that name an array, which every command with an IN shares.

use std::path::PathBuf;

use anyhow::Result;
use voxfeed_io::{Decode, DiskCache, FourthAxis, OpenOptions, RemoteOptions, Volume};

use super::{List, parse_size};

#[derive(clap::Args)]
pub struct Input {
    /// A path or URL: Zarr, N5, HDF5 (FILE.h5/DATASET), TIFF, a folder of TIFF slices, NIfTI, NRRD,
    /// MetaImage, MRC, .npy, PNG or JPEG
    #[arg(value_name = "IN")]
    pub(super) input: PathBuf,
    /// The level of the pyramid; 0 is the finest
    #[arg(long, default_value_t = 0, help_heading = "Input")]
    level: usize,
    /// The time point, counted from 0 [default: the first, and for `convert` all]
    #[arg(long, help_heading = "Input")]
    time: Option<usize>,
    /// What the fourth axis of a NIfTI, NRRD, MetaImage or MRC file holds [default: channels, or
    /// time with --time]
    #[arg(long, value_enum, value_name = "WHAT", ignore_case = true, help_heading = "Input")]
    fourth_axis: Option<FourthAxisChoice>,
    /// Which of the file's separate images, counted from 0 [default: the first]
    #[arg(long, help_heading = "Input")]
    series: Option<usize>,
    /// Take the stored numbers, without the file's scale and offset
    #[arg(long, help_heading = "Input")]
    stored: bool,
    /// The pyramid has every n-th voxel, and not means, so its levels start at one voxel's centre
    #[arg(long, help_heading = "Input")]
    strided_levels: bool,
    /// The channels to take, in this order [default: all]
    #[arg(long, value_name = "C,C,...", allow_hyphen_values = true, help_heading = "Input")]
    channels: Option<List<usize>>,
    /// Keep the chunks of a URL in this folder, for later runs
    #[arg(long, value_name = "DIR", help_heading = "Input")]
    disk_cache: Option<PathBuf>,
    /// The most that --disk-cache holds, such as 500MiB or 2T
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "10GiB",
        value_parser = parse_size,
        requires = "disk_cache",
        help_heading = "Input"
    )]
    disk_cache_size: u64,
    /// The URL's files never change, so --disk-cache need not ask the server about them
    #[arg(long, help_heading = "Input")]
    immutable: bool,
    /// Take status 403 for an absent chunk, as buckets that cannot be listed answer
    #[arg(long, help_heading = "Input")]
    forbidden_is_absent: bool,
    /// Without other credentials, ask the cloud's instance-metadata service
    #[arg(long, help_heading = "Input")]
    instance_credentials: bool,
}

/// The input of a command whose voxels go through the device's sampler.
#[derive(clap::Args)]
pub struct SampledInput {
    #[command(flatten)]
    pub array: Input,
    /// Where chunks are decompressed
    #[arg(long, value_enum, default_value = "auto", ignore_case = true, help_heading = "Input")]
    decode: DecodeChoice,
}

/// The input of a command that computes with IN's values.
#[derive(clap::Args)]
pub struct InputWithNodata {
    #[command(flatten)]
    array: Input,
    #[command(flatten)]
    nodata: Nodata,
}

impl InputWithNodata {
    pub fn open(&self) -> Result<Volume> {
        self.nodata.declare(self.array.open()?)
    }

    /// How an output's bucket is reached.
    pub fn credentials(&self) -> RemoteOptions {
        RemoteOptions::default().instance_credentials(self.array.instance_credentials)
    }
}

/// The flag `--nodata`, for commands that compute with IN's values.
#[derive(clap::Args)]
pub struct Nodata {
    /// Voxels of IN with this value are missing [default: the file's own nodata]
    #[arg(long, value_name = "V", allow_hyphen_values = true, help_heading = "Input")]
    pub(super) nodata: Option<String>,
}

impl Nodata {
    pub fn declare(&self, volume: Volume) -> Result<Volume> {
        Ok(self.nodata.as_ref().map(|nodata| volume.with_nodata(nodata)).unwrap_or(Ok(volume))?)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DecodeChoice {
    /// Wherever it is faster
    Auto,
    /// On the host's threads
    Host,
    /// In kernels, which take LZW and LZ4
    Device,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FourthAxisChoice {
    /// Such as the modalities of one patient
    Channels,
    /// As in fMRI
    Time,
}

impl SampledInput {
    pub fn open(&self) -> Result<Volume> {
        Ok(self.options()?.open(&self.array.input)?)
    }

    pub(super) fn options(&self) -> Result<OpenOptions> {
        Ok(self.array.options()?.decode(self.decode()))
    }

    fn decode(&self) -> Decode {
        match self.decode {
            DecodeChoice::Auto => Decode::Auto,
            DecodeChoice::Host => Decode::Host,
            DecodeChoice::Device => Decode::Device,
        }
    }
}

impl Input {
    pub fn open(&self) -> Result<Volume> {
        Ok(self.options()?.open(&self.input)?)
    }

    fn options(&self) -> Result<OpenOptions> {
        let options = self.shared()?.level(self.level);
        let options = self.series.into_iter().fold(options, OpenOptions::series);
        let mut options = self.time.into_iter().fold(options, OpenOptions::time);
        if let Some(channels) = &self.channels {
            options = options.channels(channels.iter().copied());
        }
        Ok(options)
    }

    /// The options that hold for IN and for its labels alike.
    fn shared(&self) -> Result<OpenOptions> {
        let options = self.reach()?.stored(self.stored).strided_levels(self.strided_levels);
        Ok(match (self.fourth_axis, self.time) {
            (Some(FourthAxisChoice::Channels), _) => options.fourth_axis(FourthAxis::Channels),
            (Some(FourthAxisChoice::Time), _) | (None, Some(_)) => {
                options.fourth_axis(FourthAxis::Time)
            }
            (None, None) => options,
        })
    }

    /// Only the options that say how a URL is reached.
    pub fn reach(&self) -> Result<OpenOptions> {
        let mut remote = RemoteOptions::default()
            .forbidden_is_absent(self.forbidden_is_absent)
            .immutable(self.immutable)
            .instance_credentials(self.instance_credentials);
        if let Some(folder) = &self.disk_cache {
            remote = remote.disk_cache(DiskCache::new(folder, self.disk_cache_size)?);
        }
        Ok(OpenOptions::default().remote(remote))
    }
}

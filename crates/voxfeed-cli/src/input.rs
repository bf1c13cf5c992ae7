//! The arguments that name an array, which every command with an IN shares.

use std::path::{Path, PathBuf};

use anyhow::Result;
use voxfeed_io::{Decode, DiskCache, OpenOptions, RemoteOptions, Volume};

use crate::list::List;

#[derive(clap::Args)]
pub struct Input {
    /// A path or URL: Zarr, OME-Zarr, TIFF, a folder of TIFF slices, .npy or PNG
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The level of the pyramid; 0 is the finest
    #[arg(long, default_value_t = 0, help_heading = "Input")]
    level: usize,
    /// The time point, counted from 0 [default: the first, and for `convert` all]
    #[arg(long, help_heading = "Input")]
    time: Option<usize>,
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
    decode: Place,
}

/// For commands that compute with IN's values.
#[derive(clap::Args)]
pub struct Nodata {
    /// Voxels of IN with this value are missing [default: the file's own nodata]
    #[arg(long, value_name = "V", allow_hyphen_values = true, help_heading = "Input")]
    nodata: Option<String>,
}

impl Nodata {
    pub fn declare(&self, volume: Volume) -> Result<Volume> {
        Ok(self.nodata.as_ref().map(|nodata| volume.with_nodata(nodata)).unwrap_or(Ok(volume))?)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Place {
    /// Wherever it is faster
    Auto,
    /// On the host's threads
    Host,
    /// In kernels, which take LZW and LZ4
    Device,
}

impl SampledInput {
    pub fn open(&self) -> Result<Volume> {
        self.array.open_for(self.decode())
    }

    /// Another array of the same scene, at IN's level, time point and series if it has several.
    pub fn open_beside(&self, path: &Path) -> Result<Volume> {
        let options = self.array.shared()?.decode(self.decode());
        let first = options.open(path)?;
        let level = self.array.level.min(first.info().levels - 1);
        let time = if first.info().time_points > 1 { self.array.time.unwrap_or(0) } else { 0 };
        let series = if first.info().series > 1 { self.array.series.unwrap_or(0) } else { 0 };
        Ok(if (level, time, series) == (0, 0, 0) {
            first
        } else {
            options.level(level).time(time).series(series).open(path)?
        })
    }

    fn decode(&self) -> Decode {
        match self.decode {
            Place::Auto => Decode::Auto,
            Place::Host => Decode::Host,
            Place::Device => Decode::Device,
        }
    }
}

impl Input {
    pub fn open(&self) -> Result<Volume> {
        self.open_for(Decode::Auto)
    }

    fn open_for(&self, decode: Decode) -> Result<Volume> {
        let options = self.shared()?.level(self.level).decode(decode);
        let options = self.series.into_iter().fold(options, OpenOptions::series);
        let mut options = self.time.into_iter().fold(options, OpenOptions::time);
        if let Some(channels) = &self.channels {
            options = options.channels(channels.iter().copied());
        }
        Ok(options.open(&self.input)?)
    }

    /// The options that hold for IN and for its labels alike.
    fn shared(&self) -> Result<OpenOptions> {
        Ok(self.reach()?.stored(self.stored).strided_levels(self.strided_levels))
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

/// As `du` reads sizes: K and KiB are 1,024 bytes, and KB is 1,000.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a number of bytes, or a size such as 500MiB, 1.5GB or 2T";
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, suffix) = unit.split_at(usize::from(unit.starts_with(['k', 'm', 'g', 't'])));
    let base: f64 = match suffix {
        "" | "ib" => 1024.0,
        "b" => 1000.0,
        _ => return Err(EXPECTED),
    };
    let power = (0..).zip(["", "k", "m", "g", "t"]).find(|&(_, known)| known == prefix);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number @ 0.0..), Some((power, _))) => Ok((number * base.powi(power)) as u64),
        _ => Err(EXPECTED),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_binary_unless_they_end_in_a_bare_b() {
        let sizes = ["12", "12B", "2k", "1.5 MiB", "3GB", "1T"].map(parse_size);
        assert_eq!(sizes, [12, 12, 2048, 3 << 19, 3_000_000_000, 1 << 40].map(Ok));
        for text in ["", "G", "-1G", "1X", "1e9", "nan", "1µ"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}

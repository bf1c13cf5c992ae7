//! Statistics of all voxels of many cases.

mod pass;
mod percentiles;
mod tally;
mod tiles;

use std::{borrow::Borrow, ops::ControlFlow, path::Path};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
pub(super) use tiles::{exact_values, tile_shape};
use voxfeed_io::unit_ratio;
use voxfeed_ops::Device;

use self::pass::Pass;
use super::{Case, Intensities, Orientation};
use crate::{
    Error, Result,
    versioned_file::{self, Version},
};

const PERCENTS: [f64; 9] = [0.5, 1.0, 5.0, 25.0, 50.0, 75.0, 95.0, 99.0, 99.5];
const VERSION: u32 = 1;

/// What normalising and resampling a collection needs to know of it.
///
/// ```
/// # mod voxfeed { pub use {voxfeed_io::Volume, voxfeed_loader::*, voxfeed_ops::Device}; }
/// use voxfeed::{Device, Volume, datasets::{Case, CollectionStatistics}};
///
/// let scan = Volume::from_vec(&[1, 4], vec![-1000i16, 40, 60, 900])?;
/// let organ = Volume::from_vec(&[1, 4], vec![0u8, 1, 1, 0])?;
/// let cases = [Case::new("ct", scan).label("organ", organ)?];
/// let statistics = CollectionStatistics::of(&cases, Some("organ"), &Device::best()?)?;
/// assert_eq!((statistics.channels[0].mean, statistics.channels[0].std), (50.0, 10.0));
/// # Ok::<(), voxfeed_loader::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CollectionStatistics {
    version: Version<VERSION>,
    /// The number of cases.
    pub cases: usize,
    /// The statistics of each channel of the cases' first image.
    pub channels: Vec<ChannelStatistics>,
    /// The median ZYX or YX voxel size, in the [standard orientation](Orientation::STANDARD). It is
    /// `None` unless all cases have a voxel size, in units that can be compared.
    pub median_spacing: Option<Vec<f64>>,
    /// The unit of that spacing, which is the first case's.
    pub unit: Option<String>,
    /// The median ZYX or YX shape, in the standard orientation.
    pub median_shape: Vec<f64>,
}

/// The statistics of one channel, over the voxels of all cases that are not missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChannelStatistics {
    /// How many voxels were counted.
    pub voxels: u64,
    /// Their mean.
    pub mean: f64,
    /// The population's standard deviation.
    pub std: f64,
    /// The least value.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
    #[serde(with = "percentiles::by_name")]
    percentiles: [f64; PERCENTS.len()],
}

impl ChannelStatistics {
    /// The percents 0.5, 1, 5, 25, 50, 75, 95, 99 and 99.5, each with its percentile as NumPy
    /// defines it.
    ///
    /// Percentiles of whole numbers are exact. Others are off by less than 2⁻¹⁵ of the range of
    /// values, and also by less than a thousandth of either their value or the voxels.
    pub fn percentiles(&self) -> impl Iterator<Item = (f64, f64)> {
        PERCENTS.into_iter().zip(self.percentiles)
    }

    /// One of the [percentiles](Self::percentiles), or `None` for any other `percent`.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        self.percentiles().find(|it| it.0 == percent).map(|it| it.1)
    }
}

impl CollectionStatistics {
    /// Measures the first image of all `cases` on `device`, in a streaming pass in which each stored
    /// voxel within a case's region counts once. With the name of a label or a `mask`, only the
    /// voxels count at which that is neither 0 nor its fill id.
    ///
    /// A case's spacing and normalisation are not applied. Percentiles take a further pass where
    /// values span too much for one histogram, as 32-bit integers may.
    ///
    /// # Errors
    ///
    /// If there is no case, the cases differ in their axes or channels, one lacks the mask or cannot
    /// be read, or no voxel of a channel counts.
    pub fn of(
        cases: impl IntoIterator<Item = impl Borrow<Case>>,
        mask: Option<&str>,
        device: &Device,
    ) -> Result<Self> {
        Self::with_progress(cases, mask, device, |_| ControlFlow::Continue(()))
    }

    /// Measures as [`of`](Self::of) does, and tells `progress` which share of the pass is done.
    ///
    /// # Errors
    ///
    /// If `progress` breaks, and where [`of`](Self::of) fails.
    pub fn with_progress(
        cases: impl IntoIterator<Item = impl Borrow<Case>>,
        mask: Option<&str>,
        device: &Device,
        progress: impl Fn(f64) -> ControlFlow<()>,
    ) -> Result<Self> {
        let cases = cases.into_iter().map(|case| case.borrow().clone()).collect_vec();
        let pass = Pass::new(&cases, mask, device, &progress)?;
        let channels = percentiles::measure(&pass)?;

        let unit = cases[0].unit();
        let (mut spacings, mut shapes) = (Some(Vec::new()), Vec::new());
        for case in &cases {
            let case = case
                .as_stored()
                .oriented(Orientation::STANDARD)
                .unwrap_or_else(|_| case.as_stored());
            shapes.push(case.shape().iter().map(|&len| len as f64).collect());
            spacings = spacings.zip(case.voxel_size_in(unit)).map(|(mut all, own)| {
                all.push(own);
                all
            });
        }
        Ok(Self {
            version: Version,
            cases: cases.len(),
            channels,
            unit: unit.filter(|_| spacings.is_some()).map(Into::into),
            median_spacing: spacings.map(|spacings| medians(&spacings)),
            median_shape: medians(&shapes),
        })
    }

    /// nnU-Net's normalisation for CT: each channel is clamped to its percentiles 0.5 and 99.5, and
    /// z-scored by its mean and deviation.
    ///
    /// # Errors
    ///
    /// If those numbers are not finite or are out of order, as after an edit.
    pub fn ct_normalization(&self) -> Result<Intensities> {
        let numbers = |channel: &ChannelStatistics| {
            let [low, .., high] = channel.percentiles;
            ([low, high], channel.mean, channel.std)
        };
        Intensities::fixed(self.channels.iter().map(numbers))
    }

    /// The z-score of each channel by its mean and deviation.
    ///
    /// # Errors
    ///
    /// If those numbers are not finite, as after an edit.
    pub fn z_score(&self) -> Result<Intensities> {
        let unclamped = [f64::NEG_INFINITY, f64::INFINITY];
        Intensities::fixed(self.channels.iter().map(|it| (unclamped, it.mean, it.std)))
    }

    /// Writes the statistics as JSON, as `voxfeed stats --json` prints them.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        versioned_file::save(self, path.as_ref())
    }

    /// Reads what [`save`](Self::save) or `voxfeed stats --json` wrote.
    ///
    /// # Errors
    ///
    /// If the file is missing, damaged or of a newer version.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        versioned_file::load(path.as_ref(), "statistics", VERSION)
    }
}

impl Case {
    /// The size of the grid's voxels in `unit`, if it is known and can be converted.
    pub(super) fn voxel_size_in(&self, unit: Option<&str>) -> Option<Vec<f64>> {
        let ratio = match (self.unit(), unit) {
            (None, None) => 1.0,
            (own, unit) => unit_ratio(own?, unit?)?,
        };
        Some(self.voxel_size()?.into_iter().map(|side| side * ratio).collect())
    }
}

/// The median of each column of equally long `rows`, of which there is at least one.
fn medians(rows: &[Vec<f64>]) -> Vec<f64> {
    let median = |column: usize| {
        let sorted = rows.iter().map(|row| row[column]).sorted_by(f64::total_cmp).collect_vec();
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    };
    (0..rows[0].len()).map(median).collect()
}

fn no_voxel(channel: usize) -> Error {
    Error::Invalid(format!(
        "no voxel of channel {channel} counts: all are missing or outside the mask"
    ))
}

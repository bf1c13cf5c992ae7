//! The flags of `feed` that say what its samples are.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use voxfeed_loader::{
    DeviceBatch, Engine, Feed,
    datasets::{
        Collection, CollectionStatistics, Fit, Intensities, Orientation, Place, RandomCrops,
        WholeImages,
    },
};
use voxfeed_ops::pipeline::Pipeline;

use crate::arguments::List;

#[derive(clap::Args)]
#[command(next_help_heading = "Samples")]
pub struct Sampling {
    /// The shape of a crop
    #[arg(long, value_name = "Z,Y,X", allow_hyphen_values = true)]
    shape: List<usize>,
    /// Samples in the run, on all ranks together
    #[arg(long, value_name = "N", default_value_t = 1024)]
    samples: u64,
    /// Resample all cases to this voxel size: in mm for patients' scans, and else in the first case's unit
    #[arg(long, value_name = "Z,Y,X", allow_hyphen_values = true)]
    spacing: Option<List<f64>>,
    /// Flip and swap the axes: letters such as RAS or LPS, standard, or stored [default: standard
    /// with --spacing, and else stored]
    #[arg(long, value_name = "WHICH")]
    orientation: Option<Orientation>,
    /// Z-score each image by its whole case (case), by its voxels that are not 0 (case-nonzero), or
    /// as nnU-Net does for CT, by the file that `stats --json` has printed
    #[arg(long, value_name = "HOW")]
    normalize: Option<String>,
    /// The share of crops that lie on a voxel of the labels' foreground
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    foreground: Option<f64>,
    /// The least share of a crop's voxels that are not missing
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, allow_hyphen_values = true)]
    min_valid: f64,
    /// Take this many crops from each region of chunks, to fetch and decode less. It changes the samples
    #[arg(long, value_name = "N", default_value_t = 1, allow_hyphen_values = true)]
    locality: u32,
    /// Draw cases by size, equally, or by the weights in this column of the table
    #[arg(long, value_name = "size|equally|COLUMN", default_value = "size")]
    draw: String,
    /// Take each case once, as a whole, and bring it to --shape in this way
    #[arg(
        long,
        value_enum,
        value_name = "FIT",
        ignore_case = true,
        conflicts_with_all = ["samples", "foreground", "min_valid", "locality", "draw"]
    )]
    whole: Option<FitChoice>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FitChoice {
    /// Resize each axis
    Stretch,
    /// Resize all axes by one factor, and pad the rest
    Contain,
    /// Only pad
    Pad,
}

/// What makes a feed, once there is an engine. So bad flags are found before a device is started.
pub type MakeFeed =
    Box<dyn FnOnce(Arc<Engine>, Pipeline) -> voxfeed_loader::Result<Feed<DeviceBatch<Place>>>>;

impl Sampling {
    pub fn of(&self, cases: Collection) -> Result<MakeFeed> {
        cases.check_alike()?;
        let cases = self.orientation.into_iter().try_fold(cases, Collection::oriented)?;
        let cases =
            self.spacing.as_deref().into_iter().try_fold(cases, Collection::with_spacing)?;
        let cases = self.intensities()?.into_iter().try_fold(cases, Collection::normalized)?;
        if let Some(fit) = self.whole {
            let fit = match fit {
                FitChoice::Stretch => Fit::Stretch,
                FitChoice::Contain => Fit::Contain,
                FitChoice::Pad => Fit::Pad,
            };
            let images = WholeImages::new(cases, &*self.shape, fit)?;
            return Ok(Box::new(|engine, pipeline| Feed::of_crops(images, engine, pipeline, Ok)));
        }
        let weights = match self.draw.to_lowercase().as_str() {
            "size" => None,
            "equally" => Some(vec![1.0; cases.len()]),
            _ => Some(cases.values(&self.draw).context("--draw takes size, equally or a column")?),
        };
        let crops =
            RandomCrops::new(cases, &*self.shape, self.samples)?.min_valid(self.min_valid)?;
        let crops = crops.chunk_locality(self.locality)?;
        let crops = weights.into_iter().try_fold(crops, RandomCrops::case_weights)?;
        let crops = self.foreground.into_iter().try_fold(crops, RandomCrops::foreground)?;
        Ok(Box::new(|engine, pipeline| Feed::of_crops(crops, engine, pipeline, Ok)))
    }

    fn intensities(&self) -> Result<Option<Intensities>> {
        let Some(how) = &self.normalize else { return Ok(None) };
        Ok(Some(match how.to_lowercase().as_str() {
            "case" => Intensities::by_case(),
            "case-nonzero" => Intensities::by_case_nonzero(),
            _ => CollectionStatistics::load(Path::new(how))
                .context("--normalize takes case, case-nonzero or a file of statistics")?
                .ct_normalization()?,
        }))
    }
}

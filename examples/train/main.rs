//! From a folder of files to a trained model, for three kinds of data.
//!
//! Each kind has a short file of its own. They share one program because linking Burn is slow.

mod ct_segmentation;
mod electron_microscopy;
mod generate;
mod land_cover;
mod model;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, ValueEnum};
use voxfeed::Device;

/// Trains a small model for a few steps, and draws its first batch
#[derive(Parser)]
struct Arguments {
    example: Example,
    /// A quoted pattern for the images [default: generated data]
    #[arg(requires = "labels")]
    images: Option<PathBuf>,
    /// A quoted pattern for their labels
    labels: Option<PathBuf>,
    #[command(flatten)]
    run: Run,
}

#[derive(Clone, Copy, ValueEnum)]
enum Example {
    /// NIfTI scans of differing spacings
    CtSegmentation,
    /// GeoTIFF scenes with nodata
    LandCover,
    /// HDF5 volumes with an id for each neuron
    ElectronMicroscopy,
}

#[derive(Args)]
struct Run {
    /// The number of batches to train on
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=1 << 32))]
    steps: u64,
    /// The picture of the first batch
    #[arg(long, default_value = "sheet.png")]
    sheet: PathBuf,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: Device,
}

impl Example {
    /// Writes data into `folder`, and gives the patterns of its images and its labels.
    fn generate(self, folder: &Path) -> Result<[PathBuf; 2]> {
        match self {
            Self::CtSegmentation => generate::ct_scans(folder),
            Self::LandCover => generate::scenes(folder),
            Self::ElectronMicroscopy => generate::neurons(folder),
        }
    }

    /// Gives the loss of each step.
    fn train(self, [images, labels]: &[PathBuf; 2], run: &Run) -> Result<Vec<f32>> {
        match self {
            Self::CtSegmentation => ct_segmentation::train(images, labels, run),
            Self::LandCover => land_cover::train(images, labels, run),
            Self::ElectronMicroscopy => electron_microscopy::train(images, labels, run),
        }
    }
}

fn main() -> Result<()> {
    let Arguments { example, images, labels, run } = Arguments::parse();
    let folder = tempfile::tempdir()?;
    let patterns = match images.zip(labels) {
        Some(patterns) => patterns.into(),
        None => example.generate(folder.path())?,
    };
    example.train(&patterns, &run).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `goal` is below the loss of a model that knows only how common each class is, so it is
    /// missed if the labels do not lie on their images.
    fn learns(example: Example, goal: f32) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let device = std::env::var("VOXFEED_TEST_DEVICE").as_deref().unwrap_or("cpu").parse()?;
        let run = Run { steps: 60, sheet: folder.path().join("sheet.png"), device };
        let losses = example.train(&example.generate(folder.path())?, &run)?;
        let last = losses[50..].iter().sum::<f32>() / 10.0;
        assert!(last < goal, "the loss has fallen only to {last}");
        assert_eq!(
            voxfeed::Volume::open(&run.sheet)?.info().shape[0],
            3,
            "the sheet has no colour"
        );
        Ok(())
    }

    #[test]
    fn ct_segmentation_learns() -> Result<()> {
        learns(Example::CtSegmentation, 0.3)
    }

    #[test]
    fn land_cover_learns() -> Result<()> {
        learns(Example::LandCover, 0.3)
    }

    #[test]
    fn electron_microscopy_learns() -> Result<()> {
        learns(Example::ElectronMicroscopy, 0.25)
    }
}

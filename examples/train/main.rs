//! From a folder of files to a trained model, for three kinds of data.
//!
//! Each kind has a short file of its own. They share one program because linking Burn is slow.

mod ct_segmentation;
mod electron_microscopy;
mod generate;
mod land_cover;
mod training;
#[path = "../unet.rs"]
mod unet;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, ValueEnum};
use voxfeed::Device;

/// Trains a small U-Net for a few steps, and draws its first batch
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
    /// Where ct-segmentation writes the labels that it predicts for the first scan
    #[arg(long, default_value = "prediction.nii.gz")]
    prediction: PathBuf,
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
    use voxfeed::{Volume, io::Reader};

    use super::*;

    fn test_device() -> Result<Device> {
        Ok(std::env::var("VOXFEED_TEST_DEVICE").as_deref().unwrap_or("cpu").parse()?)
    }

    /// Each `goal` is below the loss of a model that knows only how common each class is, so it is
    /// missed if the labels do not lie on their images.
    fn learns(example: Example, goal: f32) -> Result<tempfile::TempDir> {
        let folder = tempfile::tempdir()?;
        let [sheet, prediction] =
            ["sheet.png", "prediction.nii.gz"].map(|name| folder.path().join(name));
        let run = Run { steps: 60, sheet, prediction, device: test_device()? };
        let losses = example.train(&example.generate(folder.path())?, &run)?;
        let last = losses[50..].iter().sum::<f32>() / 10.0;
        assert!(last < goal, "the loss has fallen only to {last}");
        assert_eq!(Volume::open(&run.sheet)?.info().shape[0], 3, "the sheet has no colour");
        Ok(folder)
    }

    #[test]
    fn ct_segmentation_learns_and_predicts_on_the_scans_own_grid() -> Result<()> {
        let (folder, reader) = (learns(Example::CtSegmentation, 0.3)?, Reader::builder().build()?);
        let [predicted, truth] = ["prediction.nii.gz", "labelsTr/liver_0.nii.gz"]
            .map(|name| Volume::open(folder.path().join(name)));
        let (predicted, truth) = (predicted?, truth?);
        let grid = |volume: &Volume| (volume.info().shape, volume.info().in_space);
        assert_eq!(grid(&predicted), grid(&truth));
        let [predicted, truth] = [predicted, truth].map(|it| reader.read(&it, it.info().bounds()));
        let (predicted, truth) = (predicted?, truth?);
        let both =
            predicted.iter().zip(&truth).filter(|&(&one, &other)| one > 0 && other > 0).count();
        let dice =
            2.0 * both as f64 / predicted.iter().chain(&truth).filter(|&&id| id > 0).count() as f64;
        assert!(dice > 0.8, "the organ's Dice is {dice}");
        Ok(())
    }

    #[test]
    fn the_unet_takes_odd_sizes() -> Result<()> {
        let device = test_device()?;
        let image = burn::Tensor::ones([1, 2, 5, 1, 11], &voxfeed::burn_device(&device));
        let image = image.autodiff().require_grad();
        let logits = unet::UNet::new(2, [3; 3], 4, &device).logits(image.clone());
        assert_eq!(logits.dims(), [1, 4, 5, 1, 11]);
        // Fusion runs the layers only once a value is read.
        let gradient = image.grad(&logits.backward()).expect("the image is tracked").into_data();
        assert!(gradient.iter::<f32>().all(f32::is_finite));
        Ok(())
    }

    #[test]
    fn land_cover_learns() -> Result<()> {
        learns(Example::LandCover, 0.3).map(drop)
    }

    #[test]
    fn electron_microscopy_learns() -> Result<()> {
        learns(Example::ElectronMicroscopy, 0.25).map(drop)
    }
}

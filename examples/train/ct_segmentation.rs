//! CT segmentation from NIfTI, prepared as nnU-Net does. See docs/ct-segmentation.md.

use std::path::Path;

use anyhow::{Context, Result};
use burn::module::Module;
use voxfeed::{
    Predicted, Prediction, burn_device,
    datasets::{Collection, CollectionStatistics},
    predict,
    prelude::*,
};

use crate::{Run, training::cross_entropy, unet::UNet};

const CROP: [usize; 3] = [24; 3];
const BATCH: u64 = 2;
/// The background, the organ and the tumour.
const CLASSES: usize = 3;

pub fn train(images: &Path, labels: &Path, run: &Run) -> Result<Vec<f32>> {
    let device = burn_device(&run.device);

    let cases = Collection::builder(images).labels(labels).fill_id(-1).open()?;
    let statistics = CollectionStatistics::of(&cases, Some("label"), &run.device)?;
    let spacing = statistics.median_spacing.as_ref().context("the scans have no spacing")?;
    let cases = cases.with_spacing(spacing)?.normalized(statistics.ct_normalization()?)?;
    let crops =
        RandomCrops::new(cases.iter().cloned(), CROP, BATCH * run.steps)?.foreground(0.33)?;
    let loader = DataLoader::builder(crops)
        .batch_size(BATCH as usize)
        .pipeline(Pipeline::nnunet())
        .build(&device)?;

    let mut model = UNet::new(1, [3; 3], CLASSES, &run.device);
    let losses = model.fit(&loader, run, |model, batch| {
        Ok(cross_entropy(model.logits(batch.tensor("image")?), batch.labels("label")?))
    })?;

    let model = model.valid();
    let tiles = Prediction::new(cases[0].clone(), CROP, CROP.map(|side| side / 2))
        .values(Predicted::Argmax);
    predict(tiles, &run.prediction, &device, |batch| Ok(model.logits(batch.tensor("image")?)))?;
    println!("the labels that it predicts for the first scan are in {}", run.prediction.display());
    Ok(losses)
}

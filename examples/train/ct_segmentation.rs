//! CT segmentation from NIfTI, prepared as nnU-Net does. See docs/ct-segmentation.md.

use std::path::Path;

use anyhow::{Context, Result};
use voxfeed::{
    burn_device,
    datasets::{Collection, CollectionStatistics},
    prelude::*,
};

use crate::{
    Run,
    model::{Model, cross_entropy},
};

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
    let crops = RandomCrops::new(cases, CROP, BATCH * run.steps)?.foreground(0.33)?;
    let loader = DataLoader::builder(crops)
        .batch_size(BATCH as usize)
        .pipeline(Pipeline::nnunet())
        .build(&device)?;

    Model::new(1, [3; 3], CLASSES, &device).fit(&loader, run, |model, batch| {
        Ok(cross_entropy(model.logits(batch.tensor("image")?), batch.labels("label")?))
    })
}

//! Land cover from GeoTIFF scenes with nodata. See docs/land-cover.md.

use std::path::Path;

use anyhow::Result;
use voxfeed::{
    burn_device,
    datasets::{Collection, CollectionStatistics},
    prelude::*,
};

use crate::{Run, training::cross_entropy, unet::UNet};

const CROP: [usize; 2] = [48; 2];
const BATCH: u64 = 8;
/// Water, forest, fields and towns.
const CLASSES: usize = 4;

pub fn train(images: &Path, labels: &Path, run: &Run) -> Result<Vec<f32>> {
    let device = burn_device(&run.device);

    let scenes = Collection::builder(images).labels(labels).fill_id(-1).open()?;
    let bands = CollectionStatistics::of(&scenes, None, &run.device)?.channels;
    let (means, stds): (Vec<_>, Vec<_>) = bands.iter().map(|band| (band.mean, band.std)).unzip();
    let crops = RandomCrops::new(scenes, CROP, BATCH * run.steps)?.min_valid(0.8)?;
    let steps = Pipeline::new()
        .then(Rotate90::new())
        .then(Flip::new([Axis::X]).p(0.5))
        .then(Normalize::fixed(means, stds));
    let loader = DataLoader::builder(crops)
        .batch_size(BATCH as usize)
        .pipeline(steps)
        .valid_masks(true)
        .build(&device)?;

    UNet::new(bands.len(), [1, 3, 3], CLASSES, &run.device).fit(&loader, run, |model, batch| {
        // A pixel that lacks a band teaches nothing, whatever its label.
        let is_missing = batch.labels::<4>("image.valid")?.min_dim(1).equal_elem(0);
        let ids = batch.labels::<4>("label")?.mask_fill(is_missing, -1);
        let logits = model.logits(batch.tensor::<4>("image")?.unsqueeze_dim(2));
        Ok(cross_entropy(logits, ids.unsqueeze_dim(2)))
    })
}

//! Neurons in electron microscopy from HDF5, learnt as affinities. See docs/electron-microscopy.md.

use std::path::Path;

use anyhow::Result;
use voxfeed::{
    burn_device,
    datasets::{Collection, Intensities},
    prelude::*,
};

use crate::{Run, training::binary_cross_entropy, unet::UNet};

const CROP: [usize; 3] = [8, 40, 40];
const BATCH: u64 = 2;
/// The ZYX steps to the neighbours that each voxel is compared with.
const OFFSETS: [[i32; 3]; 3] = [[-1, 0, 0], [0, -1, 0], [0, 0, -1]];

pub fn train(images: &Path, labels: &Path, run: &Run) -> Result<Vec<f32>> {
    let device = burn_device(&run.device);

    let volumes = Collection::labelled(images, labels)?.normalized(Intensities::by_case())?;
    let crops = RandomCrops::new(volumes, CROP, BATCH * run.steps)?;
    let steps = Pipeline::new()
        .then(Rotate90::new())
        .then(Flip::new([Axis::Z]).p(0.5))
        .then(Flip::new([Axis::X]).p(0.5))
        .then(Contrast::new(0.75..1.25))
        .then(Affinities::new().offsets(OFFSETS));
    let loader =
        DataLoader::builder(crops).batch_size(BATCH as usize).pipeline(steps).build(&device)?;

    UNet::new(1, [3; 3], OFFSETS.len(), &run.device).fit(&loader, run, |model, batch| {
        let logits = model.logits(batch.tensor("image")?);
        let valid = batch.labels("label.affinities.valid")?;
        Ok(binary_cross_entropy(logits, batch.labels("label.affinities")?, valid))
    })
}

//! 3D segmentation with Burn's `Learner`: trains a U-Net on random crops that favour the
//! foreground, validates on a grid, and blends a held-out region's predictions into a volume.

mod unet;

use std::sync::Arc;

use burn::{
    nn::loss::CrossEntropyLossConfig,
    optim::AdamConfig,
    prelude::*,
    tensor::activation::softmax,
    train::{
        ClassificationOutput, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
        metric::LossMetric,
    },
};
use voxfeed::{
    Blender, Seed,
    datasets::{Class, ClassIndex},
    io::Reader,
    prelude::*,
};

use crate::unet::UNet;

const SHAPE: [usize; 3] = [96, 48, 48];
/// The slices from here on are held out.
const SPLIT: usize = 72;
const CROP: [usize; 3] = [12; 3];

#[derive(Module, Debug)]
struct Segmenter {
    unet: UNet,
}

impl Segmenter {
    fn logits(&self, batch: &Batch<Place>) -> Tensor<5> {
        self.unet.logits(batch.tensor("ct").expect("every sample has it"))
    }

    fn classify(&self, batch: &Batch<Place>) -> ClassificationOutput {
        let logits = self.logits(batch).movedim(1, 4).flatten::<2>(0, 3);
        let ids = batch.labels::<5>("balls").expect("every sample has them").flatten::<1>(0, 4);
        let loss = CrossEntropyLossConfig::new().init(&logits.device());
        ClassificationOutput::new(loss.forward(logits.clone(), ids.clone()), logits, ids)
    }
}

impl TrainStep for Segmenter {
    type Input = Batch<Place>;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch<Place>) -> TrainOutput<ClassificationOutput> {
        let output = self.classify(&batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

impl InferenceStep for Segmenter {
    type Input = Batch<Place>;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch<Place>) -> ClassificationOutput {
        self.classify(&batch)
    }
}

fn main() -> Result<(), BoxError> {
    let (ct, truth) = balls_in_noise();
    let labels = Volume::from_vec(&SHAPE, truth.clone())?;
    let kernels = voxfeed::Device::best()?;
    let index = ClassIndex::build(&labels, [Class::Foreground], &kernels)?;
    let case =
        Case::new("ct", Volume::from_vec(&SHAPE, ct)?).label("balls", labels)?.indexed(index)?;
    let [depth, height, width] = SHAPE;
    let known = case.clone().region([0; 3], [SPLIT, height, width])?;
    let held_out = case.region([SPLIT as i64, 0, 0], [depth - SPLIT, height, width])?;

    let device = voxfeed::burn_device(&kernels);
    device.seed(1);
    let crops = RandomCrops::new([known], CROP, 160)?.around(Class::Foreground, 0.5)?;
    let flips = Pipeline::new().then(Flip::new([Axis::X]).p(0.5)).then(Flip::new([Axis::Y]).p(0.5));
    let training = DataLoader::builder(crops).batch_size(4).pipeline(flips).build(&device)?;
    let grid = Grid::new(held_out, CROP, [4; 3])?;
    let validation = Arc::new(DataLoader::builder(grid.clone()).batch_size(4).build(&device)?);

    let logs = tempfile::tempdir()?;
    let model = Segmenter { unet: UNet::new(1, [3; 3], 2, &kernels) };
    let outcome = SupervisedTraining::new(&logs, Arc::new(training), validation.clone())
        .metrics((LossMetric::new(),))
        .num_epochs(3)
        .launch(Learner::new(model, AdamConfig::new().init(), 2e-2));
    if let Some(error) = outcome.error {
        return Err(error.to_string().into());
    }

    let mut blender = Blender::in_memory(&grid, 1)?;
    for batch in validation.iter() {
        let batch = batch?;
        blender.add(batch.data(), softmax(outcome.model.logits(&batch), 1).narrow(1, 1, 1))?;
    }
    let dice = dice(&blender.finish()?, &truth[SPLIT * height * width..])?;
    println!("Dice on the held-out slices: {dice:.3}");
    assert!(dice > 0.8, "the model has not learnt");
    Ok(())
}

/// Balls of radius 5 on a lattice, only two standard deviations brighter than the noise.
fn balls_in_noise() -> (Vec<f32>, Vec<u8>) {
    let ([depth, height, width], mut rng) = (SHAPE, Seed::new(0).rng());
    let voxel = |at: usize| {
        let offsets =
            [at / width / height, at / width % height, at % width].map(|at| (at % 24).abs_diff(12));
        let id = u8::from(offsets.iter().map(|offset| offset * offset).sum::<usize>() <= 25);
        (2.0 * f32::from(id) + rng.random_range(-1.73..1.73), id)
    };
    (0..depth * height * width).map(voxel).unzip()
}

fn dice(chances: &Volume, truth: &[u8]) -> Result<f64, BoxError> {
    let bytes = Reader::builder().build()?.read(chances, chances.info().bounds())?;
    let predicted =
        bytes.as_chunks().0.iter().map(|&chance| u8::from(f32::from_le_bytes(chance) > 0.5));
    let pairs = || predicted.clone().zip(truth);
    let shared: f64 = pairs().map(|(a, b)| f64::from(a * b)).sum();
    Ok(2.0 * shared / pairs().map(|(a, b)| f64::from(a + b)).sum::<f64>())
}

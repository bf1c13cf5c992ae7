//! A line fit, on a dataset of which some samples fail.

use std::io;

use burn::{
    data::{
        dataloader::batcher::Batcher,
        dataset::{Dataset, DatasetError},
    },
    module::Param,
    optim::{GradientsParams, SgdConfig},
    prelude::*,
};
use voxfeed::{DataLoader, DataLoaderBuilder, ProcessGroup};

pub const BATCH: usize = 2;
/// With three ranks, the last round has a whole batch, a short one, and none.
const SAMPLES: usize = 27;
/// With three ranks: a sample of rank 1, a batch of rank 0, and a whole round.
const BROKEN: [usize; 9] = [3, 6, 7, 12, 13, 14, 15, 16, 17];
const RATE: f64 = 0.1;

struct Numbers {
    len: usize,
    broken: &'static [usize],
}

impl Dataset<usize> for Numbers {
    fn get(&self, index: usize) -> Result<usize, DatasetError> {
        match self.broken.contains(&index) {
            true => Err(DatasetError::new(io::Error::other("a broken number"))),
            false => Ok(index),
        }
    }

    fn len(&self) -> usize {
        self.len
    }
}

struct AsTheyAre;

impl Batcher<usize, Vec<usize>> for AsTheyAre {
    fn batch(&self, numbers: Vec<usize>, _: &Device) -> Vec<usize> {
        numbers
    }
}

/// A loader of the numbers below `len`, which fails on the `broken` ones.
pub fn numbers(len: usize, broken: &'static [usize]) -> DataLoaderBuilder<Vec<usize>> {
    DataLoader::of_burn(Numbers { len, broken }, AsTheyAre).batch_size(BATCH).workers(1)
}

#[derive(Module, Debug)]
struct Line {
    slope: Param<Tensor<2>>,
    /// Only a batch with the number 0 has a gradient for this.
    rare: Param<Tensor<1>>,
    unused: Param<Tensor<1>>,
}

impl Line {
    fn new(start: f32, device: &Device) -> Self {
        let [rare, unused] = [(); 2].map(|()| Param::from_data([start], device));
        Self { slope: Param::from_data([[start]], device), rare, unused }
    }

    /// The mean over `numbers` of (slope·x − 1)², with rare² added for the number 0.
    fn loss(&self, numbers: &[usize], device: &Device) -> Tensor<1> {
        let xs = Vec::from_iter(numbers.iter().map(|&number| x_of(number) as f32));
        let xs = Tensor::<2>::from_data(TensorData::new(xs, [numbers.len(), 1]), device);
        let mut sum = (xs * self.slope.val() - 1.0).square().sum();
        if numbers.contains(&0) {
            sum = sum + self.rare.val().square();
        }
        sum / numbers.len() as f64
    }
}

fn x_of(number: usize) -> f64 {
    number as f64 / 16.0
}

/// Trains for two epochs, and compares each step with plain arithmetic on all ranks' samples.
pub fn train_and_compare(group: &ProcessGroup, device: &Device) {
    let shard = group.shard();
    let loader = numbers(SAMPLES, &BROKEN).shard(shard).skip_failures(99).build(device).unwrap();
    let mut model = group.broadcast(Line::new(0.5 + shard.rank() as f32, device)).unwrap();
    let mut optimizer = SgdConfig::new().init();

    let (mut slope, mut rare, round_len) = (0.5, 0.5, BATCH * shard.world() as usize);
    for epoch in 0..2 {
        let mut steps = group.in_step(loader.iter());
        for start in (0..SAMPLES).step_by(round_len) {
            let end = SAMPLES.min(start + round_len);
            let round = Vec::from_iter((start..end).filter(|it| !BROKEN.contains(it)));
            if round.is_empty() {
                continue;
            }
            let batch = steps.next().unwrap().unwrap().unwrap_or_default();
            let (mut gradients, mut loss) = (GradientsParams::new(), f64::NAN);
            if !batch.is_empty() {
                let own = model.loss(&batch, device);
                gradients = GradientsParams::from_grads(own.backward(), &model);
                loss = own.into_scalar::<f32>().into();
            }
            let gradients = group.average_gradients(&model, gradients, batch.len()).unwrap();
            assert_eq!(gradients.len(), if start == 0 { 2 } else { 1 });
            model = optimizer.step(RATE, model, gradients);

            let mean = |term: &dyn Fn(f64) -> f64| {
                round.iter().map(|&it| term(x_of(it))).sum::<f64>() / round.len() as f64
            };
            let rare_term = mean(&|x| if x == 0.0 { rare } else { 0.0 });
            let expected_loss = mean(&|x| (slope * x - 1.0).powi(2)) + rare * rare_term;
            assert!((group.mean(loss, batch.len()).unwrap() - expected_loss).abs() < 1e-5);
            slope -= RATE * mean(&|x| 2.0 * x * (slope * x - 1.0));
            rare -= RATE * 2.0 * rare_term;

            let found = [model.slope.val().flatten(0, 1), model.rare.val(), model.unused.val()];
            let found = found.map(Tensor::into_scalar::<f32>);
            let is_near =
                |(found, expected): (&f32, f64)| (f64::from(*found) - expected).abs() < 1e-5;
            assert!(
                found.iter().zip([slope, rare, 0.5]).all(is_near),
                "{found:?}, {slope}, {rare}"
            );
            let bits = bytemuck::cast_slice(&found).to_vec();
            assert_eq!(group.broadcast_bytes(bits.clone()).unwrap(), bits);

            let state = loader.state();
            let expected = if end < SAMPLES { (epoch, end as u64) } else { (epoch + 1, 0) };
            assert_eq!((state.epoch(), state.cursor()), expected);
        }
        assert!(steps.next().is_none());
    }
}

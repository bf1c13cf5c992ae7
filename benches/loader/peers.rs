//! Burn's multi-threaded loader over zarrs, and PyTorch's over TensorStore.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use anyhow::Result;
use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher},
        dataset::{Dataset, DatasetError},
    },
    tensor::{DType, Device, Int, Tensor, TensorData},
};
use rand::RngExt;
use voxfeed::{Seed, burn_device};
use voxfeed_benches::PyTorchLoader;
use zarrs::{array::Array, filesystem::FilesystemStore};

use crate::{BATCH, Contender, Workload, per_batch};

struct Crops {
    array: Array<FilesystemStore>,
    side: u64,
    len: usize,
    drawn: AtomicU64,
}

impl Crops {
    fn read(&self, origin: [u64; 3]) -> Result<Vec<u8>, DatasetError> {
        let ranges = origin.map(|at| at..at + self.side);
        self.array.retrieve_array_subset(&ranges).map_err(DatasetError::new)
    }
}

impl Dataset<Vec<u8>> for Crops {
    fn get(&self, _: usize) -> Result<Vec<u8>, DatasetError> {
        let mut rng = Seed::new(self.drawn.fetch_add(1, Ordering::Relaxed)).rng();
        self.read([0, 1, 2].map(|axis| rng.random_range(0..=self.array.shape()[axis] - self.side)))
    }

    fn len(&self) -> usize {
        self.len
    }
}

/// Sums in integers. For a GPU, it uploads bytes and widens them there.
#[derive(Clone, Copy)]
struct ZScore {
    side: usize,
    is_for_gpu: bool,
}

impl Batcher<Vec<u8>, Tensor<5>> for ZScore {
    fn batch(&self, crops: Vec<Vec<u8>>, device: &Device) -> Tensor<5> {
        let shape = [crops.len(), 1, self.side, self.side, self.side];
        let (means, scales): (Vec<_>, Vec<_>) =
            crops.iter().map(|crop| mean_and_scale(crop)).unzip();
        if self.is_for_gpu {
            let bytes = Tensor::<5, Int>::from_data(
                TensorData::new(crops.concat(), shape),
                (device, DType::U8),
            );
            let each =
                |values| Tensor::from_data(TensorData::new(values, [shape[0], 1, 1, 1, 1]), device);
            let scored = (bytes.float() - each(means)) * each(scales);
            device.flush().expect("the device works");
            return scored;
        }
        let mut voxels = Vec::with_capacity(shape.iter().product());
        for ((crop, mean), scale) in crops.iter().zip(means).zip(scales) {
            voxels.extend(crop.iter().map(|&voxel| (f32::from(voxel) - mean) * scale));
        }
        Tensor::from_data(TensorData::new(voxels, shape), device)
    }
}

fn mean_and_scale(voxels: &[u8]) -> (f32, f32) {
    // Pieces whose sums fit in 32 bits, which vectorise well.
    let sum = |power: fn(u32) -> u32| -> f64 {
        let piece = |piece: &[u8]| piece.iter().map(|&voxel| power(voxel.into())).sum::<u32>();
        voxels.chunks(1 << 16).map(piece).map(f64::from).sum::<f64>() / voxels.len() as f64
    };
    let (mean, mean_square) = (sum(|x| x), sum(|x| x * x));
    (mean as f32, (mean_square - mean * mean).sqrt().recip() as f32)
}

pub struct Burn {
    loader: Arc<dyn DataLoader<Tensor<5>>>,
    crops: Arc<Crops>,
    batcher: ZScore,
    device: Device,
}

impl Burn {
    pub fn new(workload: &Workload, workers: usize) -> Result<Self> {
        let array = Array::open(Arc::new(FilesystemStore::new(&workload.path)?), "/")?;
        // Each worker batches a share of its own, which should have no short batch.
        let len = BATCH * workload.batches.next_multiple_of(workers);
        let crops = Arc::new(Crops { array, side: workload.side as u64, len, drawn: 0.into() });
        let batcher =
            ZScore { side: workload.side, is_for_gpu: workload.device.cuda_index().is_some() };
        let device = burn_device(&workload.device);
        let builder = DataLoaderBuilder::new(batcher).batch_size(BATCH).num_workers(workers);
        let loader = builder.set_device(device.clone()).build(Arc::clone(&crops));
        let mut this = Self { loader, crops, batcher, device };
        this.voxels([0; 3])?;
        Ok(this)
    }
}

impl Contender for Burn {
    fn time(&mut self) -> Result<f64> {
        per_batch(self.loader.iter().map(|batch| Ok(batch.map(drop)?)), || {
            Ok(self.device.sync()?)
        })
    }

    fn voxels(&mut self, origin: [i64; 3]) -> Result<Vec<f32>> {
        let crops = vec![self.crops.read(origin.map(|at| at as u64))?; BATCH];
        Ok(self.batcher.batch(crops, &self.device).narrow(0, 0, 1).into_data().try_into_vec()?)
    }
}

impl Contender for PyTorchLoader {
    fn time(&mut self) -> Result<f64> {
        self.ms_per_batch()
    }

    fn voxels(&mut self, origin: [i64; 3]) -> Result<Vec<f32>> {
        self.crop(origin)
    }
}

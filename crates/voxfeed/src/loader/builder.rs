use std::{mem, sync::Arc};

use burn::{
    data::{dataloader::batcher::Batcher, dataset::Dataset as BurnDataset},
    tensor::{Device as BurnDevice, FloatDType},
};
use voxfeed_loader::{DeviceBatch, Feed, Loader, Options};

use super::{Connect, DataLoader, engines::Engines};
use crate::{
    Arrays, Batch, BoxError, Dataset, Device, Error, Result, Shard, State, Tail,
    pipeline::Pipeline, tensor_device::TensorDevice,
};

type ConnectWith<B> = Box<dyn Fn(&BuilderSettings, &BurnDevice) -> Result<Feed<B>> + Send + Sync>;

/// The settings of a [`DataLoader`]. [`build`](Self::build) refuses those that are out of range.
#[must_use]
pub struct DataLoaderBuilder<B> {
    connect: ConnectWith<B>,
    settings: BuilderSettings,
}

#[derive(Default)]
struct BuilderSettings {
    options: Options,
    pipeline: Pipeline,
    precision: Option<FloatDType>,
}

impl<T: Send + 'static> DataLoader<Batch<T>> {
    /// Starts to set up a loader for `dataset`. To keep using the dataset, pass an `Arc` of it.
    pub fn builder(dataset: impl Dataset<Data = T>) -> DataLoaderBuilder<Batch<T>> {
        Self::builder_with(dataset, |_, arrays, _| Ok(arrays))
    }

    /// Starts to set up a loader for `dataset`, in which `finish` adds to each batch what your own
    /// kernels make of its samples' data, such as targets that are drawn from vector annotations.
    ///
    /// `finish` runs after the pipeline, on the loader's device thread, so the consumer never waits
    /// for it.
    pub fn builder_with(
        dataset: impl Dataset<Data = T>,
        finish: impl Fn(&Device, Arrays, &[T]) -> Result<Arrays, BoxError> + Send + Sync + 'static,
    ) -> DataLoaderBuilder<Batch<T>> {
        let (dataset, finish, engines) = (Arc::new(dataset), Arc::new(finish), Engines::default());
        DataLoaderBuilder::new(move |settings, device| {
            let tensor_device = Arc::new(TensorDevice::new(device, settings.precision)?);
            let engine = engines.on(&tensor_device.kernels, &settings.options)?;
            let finish = Arc::clone(&finish);
            let finish = move |mut batch: DeviceBatch<T>| {
                let arrays =
                    finish(&tensor_device.kernels, mem::take(&mut batch.arrays), &batch.data);
                batch.arrays = arrays
                    .map_err(|cause| Error::Batch { indices: batch.indices.clone(), cause })?;
                Batch::new(batch, &tensor_device)
            };
            Feed::of_crops(Arc::clone(&dataset), engine, settings.pipeline.clone(), finish)
        })
    }
}

impl<B: Send + 'static> DataLoader<B> {
    /// Starts to set up a loader for a plain Burn dataset and batcher, which gain its order, its
    /// resuming and its sharding. Its batches are bounded in number, not in bytes.
    pub fn of_burn<I: Send + 'static>(
        dataset: impl BurnDataset<I> + 'static,
        batcher: impl Batcher<I, B> + 'static,
    ) -> DataLoaderBuilder<B> {
        let (dataset, batcher) = (Arc::new(dataset), Arc::new(batcher));
        DataLoaderBuilder::new(move |settings, device| {
            let (dataset, batcher, device) =
                (Arc::clone(&dataset), Arc::clone(&batcher), device.clone());
            let len = dataset.len() as u64;
            let get = move |index| Ok(dataset.get(index as usize)?);
            Feed::of_items(len, get, move |items| batcher.batch(items, &device), &settings.options)
        })
    }
}

impl<T> DataLoaderBuilder<Batch<T>> {
    /// Sets the transforms that run on each batch on the device. By default there are none.
    pub fn pipeline(mut self, pipeline: Pipeline) -> Self {
        self.settings.pipeline = pipeline;
        self
    }

    /// Sets the type of images: `F32`, `F16` or `BF16`. The default is the device's type of floats.
    ///
    /// The pipeline always works in `f32`, and its result is rounded once. `F16` stops at ±65,504.
    pub fn precision(mut self, precision: FloatDType) -> Self {
        self.settings.precision = Some(precision);
        self
    }

    /// Whether each array of floats comes with a `uint8` mask, `NAME.valid`, of the same shape. It
    /// is 0 where a voxel is missing, and the array itself is 0 there. By default there are no such
    /// masks.
    ///
    /// ```
    /// # use voxfeed::prelude::*;
    /// # let device = voxfeed::burn_device(&voxfeed::Device::best()?);
    /// let heights = Volume::from_vec(&[1, 3], vec![120i16, -9999, 140])?.with_nodata(-9999)?;
    /// let crops = RandomCrops::new([Case::new("heights", heights)], [1, 3], 1)?;
    /// let loader = DataLoader::builder(crops).valid_masks(true).build(&device)?;
    /// for batch in loader.iter() {
    ///     let valid = batch?.labels::<4>("heights.valid")?;
    ///     assert_eq!(valid.into_data().as_bytes(), [1, 0, 1]);
    /// }
    /// # Ok::<(), voxfeed::Error>(())
    /// ```
    pub fn valid_masks(self, valid_masks: bool) -> Self {
        self.set(|options| options.valid_masks = valid_masks)
    }

    /// The budget for batches that are under way or ready, with images counted as `f32`. The
    /// default is 1 GiB. A larger batch is loaded alone.
    pub fn prefetch_bytes(self, bytes: usize) -> Self {
        self.set(|options| options.prefetch_bytes = bytes)
    }

    /// Fixes the size of the cache of bricks on the device, at 512 KiB or more.
    ///
    /// By default that cache grows with the data, to at most a sixteenth of a GPU's memory or 1 GiB
    /// on the CPU, and shrinks when the memory runs short.
    pub fn device_cache_bytes(self, bytes: usize) -> Self {
        self.set(|options| options.device_cache_bytes = Some(bytes))
    }

    /// Fixes the budget for decoded chunks in host memory.
    ///
    /// By default that cache grows with the data, to at most a quarter of this rank's share of the
    /// memory, and shrinks when the memory runs short.
    pub fn host_cache_bytes(self, bytes: usize) -> Self {
        self.set(|options| options.host_cache_bytes = Some(bytes))
    }
}

impl<B> DataLoaderBuilder<B> {
    fn new(
        connect: impl Fn(&BuilderSettings, &BurnDevice) -> Result<Feed<B>> + Send + Sync + 'static,
    ) -> Self {
        Self { connect: Box::new(connect), settings: BuilderSettings::default() }
    }

    fn set(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.settings.options);
        self
    }

    /// Samples per batch on each rank, from 1 (the default) to 65,536.
    pub fn batch_size(self, samples: usize) -> Self {
        self.set(|options| options.batch_size = samples)
    }

    /// The root of all randomness: the order, the dataset's draws and the pipeline's. The default
    /// is 0. Every rank must have the same.
    pub fn seed(self, seed: u64) -> Self {
        self.set(|options| options.seed = seed)
    }

    /// Whether each epoch visits the samples in a random order of its own. By default it does not.
    pub fn shuffle(self, shuffle: bool) -> Self {
        self.set(|options| options.shuffle = shuffle)
    }

    /// This process's share of each epoch. The default is [`Shard::from_env`].
    pub fn shard(self, shard: Shard) -> Self {
        self.set(|options| options.shard = Some(shard))
    }

    /// What becomes of an epoch's last samples. The default is [`Tail::Uneven`].
    pub fn tail(self, tail: Tail) -> Self {
        self.set(|options| options.tail = tail)
    }

    /// Goes on from `state`, which must come from the same dataset, recipe, seed and shuffle.
    pub fn resume(self, state: impl Into<Option<State>>) -> Self {
        self.set(|options| options.resume = state.into())
    }

    /// Without a state to resume from, starts at the beginning of `epoch`. The default is 0.
    ///
    /// ```
    /// # use voxfeed::prelude::*;
    /// # let crops = RandomCrops::new([Case::new("ct", Volume::from_vec(&[2, 2], vec![0u8; 4])?)], [1; 2], 4)?;
    /// # let device = voxfeed::burn_device(&voxfeed::Device::best()?);
    /// let loader = DataLoader::builder(crops).first_epoch(3).build(&device)?;
    /// assert_eq!(loader.next_epoch(), 3);
    /// # Ok::<(), voxfeed::Error>(())
    /// ```
    pub fn first_epoch(self, epoch: u64) -> Self {
        self.set(|options| options.first_epoch = epoch)
    }

    /// Leaves up to this many failed samples out of their batches, and counts and logs them.
    /// Failures after those are errors, as all are by default.
    pub fn skip_failures(self, samples: u64) -> Self {
        self.set(|options| options.skip_failures = samples)
    }

    /// The most batches that are being sampled or are ready, from 1 to 1,024. The default is 4.
    ///
    /// While chunks are being decoded, the dataset is asked for up to 60 further batches, so that
    /// their chunks can be loaded early.
    pub fn prefetch(self, batches: usize) -> Self {
        self.set(|options| options.prefetch = batches)
    }

    /// How many threads read and decode, from 1 to 1,024. The default is the number of cores, less
    /// a quarter where kernels run on a GPU.
    pub fn workers(self, workers: usize) -> Self {
        self.set(|options| options.workers = Some(workers))
    }

    /// Starts the loader, which will deliver tensors on `device`.
    ///
    /// For a CUDA device the kernels run on that GPU. For `flex` they run on the CPU.
    ///
    /// # Errors
    ///
    /// If a setting or a step's parameter is out of range, the device cannot be used or has no room
    /// for the cache, or the state to resume from belongs to another run.
    pub fn build(self, device: &BurnDevice) -> Result<DataLoader<B>>
    where
        B: Send + 'static,
    {
        let Self { connect, settings } = self;
        let options = settings.options.clone();
        let connect: Connect<B> = Arc::new(move |device| connect(&settings, device));
        Ok(DataLoader { loader: Loader::new(connect(device)?, options)?, connect })
    }
}

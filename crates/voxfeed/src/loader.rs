use std::sync::Arc;

use voxfeed_loader::{Loader, Options};

use crate::{Batch, Dataset, Result, pipeline::Pipeline, target::Target};

/// Prefetches [`Batch`]es of a [`Dataset`], in order. Dropping it stops its threads.
///
/// The same seed gives the same batches, whatever the workers, prefetch and caches are set to.
/// The [crate's example](crate) shows one at work.
pub struct DataLoader<D: Dataset>(Loader<D, Batch<D::Data>>);

impl<D: Dataset> DataLoader<D> {
    /// Starts to set up a loader for `dataset`.
    pub fn builder(dataset: D) -> DataLoaderBuilder<D> {
        DataLoaderBuilder { dataset, options: Options::default() }
    }

    /// Starts the next epoch. A batch that fails is an `Err`, and the next batch follows it.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Batch<D::Data>>> + Send {
        self.0.iter()
    }

    /// The dataset.
    pub fn dataset(&self) -> &D {
        self.0.dataset()
    }
}

/// The settings of a [`DataLoader`]. [`build`](Self::build) refuses those that are out of range.
#[must_use]
pub struct DataLoaderBuilder<D> {
    dataset: D,
    options: Options,
}

impl<D: Dataset> DataLoaderBuilder<D> {
    /// Samples per batch, from 1 (the default) to 65,536. An epoch's last batch may have fewer.
    pub fn batch_size(mut self, samples: usize) -> Self {
        self.options.batch_size = samples;
        self
    }

    /// The root of all randomness: the order, the dataset's draws and the pipeline's. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Whether each epoch visits the samples in a random order of its own. By default it does not.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.options.shuffle = shuffle;
        self
    }

    /// What is done to each batch on the device. By default nothing is.
    pub fn pipeline(mut self, pipeline: Pipeline) -> Self {
        self.options.pipeline = pipeline;
        self
    }

    /// How many batches are under way or ready, from 1 to 1,024. The default is 4.
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.options.prefetch = batches;
        self
    }

    /// How many chunks are decoded at once, from 1 to 1,024. The default is the number of cores.
    pub fn workers(mut self, workers: usize) -> Self {
        self.options.reader = self.options.reader.workers(workers);
        self
    }

    /// The budget for bricks on the device, of at least 512 KiB. The default is 1 GiB.
    pub fn device_cache_bytes(mut self, bytes: usize) -> Self {
        self.options.device_cache_bytes = bytes;
        self
    }

    /// The budget for decoded chunks in host memory. The default is 512 MiB.
    pub fn host_cache_bytes(mut self, bytes: usize) -> Self {
        self.options.reader = self.options.reader.cache_bytes(bytes);
        self
    }

    /// Starts the loader, which will deliver tensors on `device`.
    ///
    /// For a CUDA device the kernels run on that GPU. For `flex` they run on the CPU.
    pub fn build(self, device: &burn::tensor::Device) -> Result<DataLoader<D>> {
        let target = Arc::new(Target::new(device)?);
        let kernels = target.kernels.clone();
        Loader::new(self.dataset, &kernels, self.options, move |batch| Batch::new(batch, &target))
            .map(DataLoader)
    }
}

mod builder;
mod burn_loader;
mod engines;

use std::sync::Arc;

pub use builder::DataLoaderBuilder;
use burn::tensor::Device as BurnDevice;
use voxfeed_loader::{Feed, Loader};

use crate::{BatchStream, Epoch, Result, State, Statistics};

/// Binds a loader's dataset to a device.
type Connect<B> = Arc<dyn Fn(&BurnDevice) -> Result<Feed<B>> + Send + Sync>;

/// Prefetches batches of type `B`, in order. Its threads end when it and its iterators are dropped.
///
/// One seed always gives the same batches, whatever the workers, prefetch and caches are set to.
/// The [crate's example](crate) shows a loader at work.
///
/// This type also implements Burn's `DataLoader`, for Burn's `Learner`. A loader from `to_device`
/// shares this one's epoch, [`state`](Self::state) and statistics. One from `slice` counts epochs
/// on its own, and takes the same stretch of each epoch's order. The `source()` of each
/// `DatasetError` there is voxfeed's [`Error`](crate::Error).
pub struct DataLoader<B> {
    loader: Loader<B>,
    connect: Connect<B>,
}

impl<B: Send + 'static> DataLoader<B> {
    /// Starts the next epoch or, after resuming, the rest of the saved one.
    pub fn iter(&self) -> Epoch<B> {
        self.loader.iter()
    }

    /// Starts the next epoch as a stream, for async code.
    pub fn stream(&self) -> BatchStream<B> {
        self.iter().into_stream()
    }

    /// The epoch that the next [`iter`](Self::iter) is in, counted from 0.
    pub fn next_epoch(&self) -> u64 {
        self.loader.next_epoch()
    }

    /// Where to [resume](crate::DataLoaderBuilder::resume) after the batches delivered so far.
    ///
    /// The first call reads a few voxels, by which the dataset is recognised later.
    ///
    /// ```
    /// # use voxfeed::prelude::*;
    /// # let case = Case::new("ct", Volume::from_vec(&[2, 2], vec![0u8; 4])?);
    /// # let device = voxfeed::burn_device(&voxfeed::Device::best()?);
    /// let crops = || RandomCrops::new([case.clone()], [1; 2], 5);
    /// let loader = DataLoader::builder(crops()?).build(&device)?;
    /// assert_eq!(loader.iter().take(2).count(), 2);
    ///
    /// let resumed = DataLoader::builder(crops()?).resume(loader.state()).build(&device)?;
    /// assert_eq!(resumed.iter().count(), 3);
    /// # Ok::<(), voxfeed::Error>(())
    /// ```
    pub fn state(&self) -> State {
        self.loader.state()
    }

    /// The time per stage, the hit rates and the bottleneck so far. Print the result for a report.
    pub fn statistics(&self) -> Statistics {
        self.loader.statistics()
    }

    fn with(&self, loader: Loader<B>) -> Arc<Self> {
        Arc::new(Self { loader, connect: Arc::clone(&self.connect) })
    }
}

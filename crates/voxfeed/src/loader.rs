use std::sync::Arc;

use burn::{
    data::{
        dataloader::{DataLoader as BurnLoader, DataLoaderIterator, Progress},
        dataset::DatasetError,
    },
    tensor::Device as BurnDevice,
};
use voxfeed_loader::{Feed, Loader};

use crate::{BatchStream, Epoch, Error, Result, State, Statistics};

/// Binds a loader's dataset to a device.
pub(crate) type Connect<B> = Arc<dyn Fn(&BurnDevice) -> Result<Feed<B>> + Send + Sync>;

/// Prefetches batches of type `B`, in order. Its threads end when it and its iterators are dropped.
///
/// The same seed gives the same batches, whatever the workers, prefetch and caches are set to.
/// The [crate's example](crate) shows one at work.
///
/// It is also a Burn `DataLoader`, for Burn's `Learner`. A loader from `to_device` shares this
/// one's epoch, [`state`](Self::state) and statistics. One from `slice` counts epochs on its own,
/// and takes the same stretch of each epoch's order.
pub struct DataLoader<B> {
    pub(crate) loader: Loader<B>,
    pub(crate) connect: Connect<B>,
}

impl<B: Send + 'static> DataLoader<B> {
    /// Starts the next epoch or, after resuming, the rest of the saved one.
    pub fn iter(&self) -> Epoch<B> {
        self.loader.iter()
    }

    /// As [`iter`](Self::iter), for async code.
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

    /// Time per stage, hit rates and the bottleneck. Print it for a report.
    pub fn statistics(&self) -> Statistics {
        self.loader.statistics()
    }

    fn with(&self, loader: Loader<B>) -> Arc<Self> {
        Arc::new(Self { loader, connect: Arc::clone(&self.connect) })
    }
}

impl<B: Send + 'static> BurnLoader<B> for DataLoader<B> {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<B> + 'a> {
        Box::new(BurnEpoch(self.loader.iter()))
    }

    fn num_items(&self) -> usize {
        self.loader.samples() as usize
    }

    fn to_device(&self, device: &BurnDevice) -> Arc<dyn BurnLoader<B>> {
        match (self.connect)(device) {
            Ok(feed) => self.with(self.loader.fed_by(feed)),
            Err(error) => Arc::new(Failed { error: Arc::new(error), items: self.num_items() }),
        }
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn BurnLoader<B>> {
        self.with(self.loader.slice(start as u64..end as u64))
    }
}

struct BurnEpoch<B>(Epoch<B>);

impl<B: Send + 'static> Iterator for BurnEpoch<B> {
    type Item = Result<B, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map_err(DatasetError::new))
    }
}

impl<B: Send + 'static> DataLoaderIterator<B> for BurnEpoch<B> {
    fn progress(&self) -> Progress {
        let (done, all) = self.0.progress();
        Progress::new(done as usize, all as usize, Some("items".into()))
    }
}

/// Burn's `to_device` cannot fail, so each epoch of its result reports the error.
#[derive(Clone)]
struct Failed {
    error: Arc<Error>,
    items: usize,
}

struct FailedEpoch<B>(Option<Result<B, DatasetError>>);

impl<B: 'static> BurnLoader<B> for Failed {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<B> + 'a> {
        Box::new(FailedEpoch(Some(Err(DatasetError::new(Arc::clone(&self.error))))))
    }

    fn num_items(&self) -> usize {
        self.items
    }

    fn to_device(&self, _: &BurnDevice) -> Arc<dyn BurnLoader<B>> {
        Arc::new(self.clone())
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn BurnLoader<B>> {
        Arc::new(Self { items: end.min(self.items).saturating_sub(start), ..self.clone() })
    }
}

impl<B> Iterator for FailedEpoch<B> {
    type Item = Result<B, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take()
    }
}

impl<B> DataLoaderIterator<B> for FailedEpoch<B> {
    fn progress(&self) -> Progress {
        Progress::new(0, 0, None)
    }
}

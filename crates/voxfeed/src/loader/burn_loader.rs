//! A [`DataLoader`] as Burn's `Learner` sees it.

use std::sync::Arc;

use burn::{
    data::{
        dataloader::{DataLoader as BurnLoader, DataLoaderIterator, Progress},
        dataset::DatasetError,
    },
    tensor::Device as BurnDevice,
};

use super::DataLoader;
use crate::{Epoch, Error, Result};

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
        let error = Error::Repeated(Arc::clone(&self.error));
        Box::new(FailedEpoch(Some(Err(DatasetError::new(error)))))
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

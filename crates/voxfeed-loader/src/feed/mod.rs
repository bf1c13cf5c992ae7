//! What makes a loader's batches, once the loader has said which samples go into each.

mod budget;
mod crops;
mod items;
mod signature;

use std::sync::{Arc, Mutex};

pub(crate) use budget::Budget;
pub use crops::DeviceBatch;
use futures::future::BoxFuture;
use voxfeed_io::Reader;

use self::budget::Reservation;
use crate::{BoxError, Engine, Error, Fingerprint, Result, Statistics, order::Order};

/// A dataset, bound to the threads that turn its samples into batches of type `B`.
pub struct Feed<B> {
    pub(crate) source: Arc<dyn BatchSource<B>>,
    /// The reader, whose runtime runs the batches' tasks.
    pub(crate) reader: Reader,
    pub(crate) engine: Option<Arc<Engine>>,
}

pub(crate) trait BatchSource<B>: Send + Sync {
    fn len(&self) -> u64;

    fn fingerprint(&self) -> Fingerprint;

    fn recipe(&self) -> String;

    /// Makes one batch, or `None` if every sample was skipped.
    fn produce<'a>(&'a self, request: &'a mut BatchRequest) -> BoxFuture<'a, Result<Option<B>>>;
}

/// The request for one batch, and the samples that were skipped in it.
pub(crate) struct BatchRequest {
    pub order: Order,
    /// The samples' places in the order. Padding lies past the end.
    pub positions: Vec<u64>,
    pub reservation: Reservation,
    pub may_skip: bool,
    pub valid_masks: bool,
    pub skipped: Vec<Error>,
    pub statistics: Arc<Mutex<Statistics>>,
}

impl BatchRequest {
    /// Notes that sample `index` is left out, or returns its error if that is not allowed.
    fn skip(&mut self, index: u64, cause: BoxError) -> Result<()> {
        let error = Error::Sample { index, cause };
        if !self.may_skip {
            return Err(error);
        }
        self.skipped.push(error);
        Ok(())
    }
}

//! What makes a loader's batches, once the loader has said which samples go into each.

mod crops;
mod items;
mod layout;

use std::sync::{Arc, Mutex};

pub use crops::DeviceBatch;
use futures::future::BoxFuture;
use voxfeed_io::Reader;

use crate::{
    BoxError, Engine, Error, Fingerprint, Result, Statistics, budget::Claim, order::Order,
};

/// A dataset, bound to the threads that turn its samples into batches of type `B`.
pub struct Feed<B> {
    pub(crate) source: Arc<dyn Source<B>>,
    /// Its runtime runs the batches' tasks.
    pub(crate) reader: Reader,
    pub(crate) engine: Option<Arc<Engine>>,
}

pub(crate) trait Source<B>: Send + Sync {
    fn len(&self) -> u64;

    fn fingerprint(&self) -> Fingerprint;

    fn recipe(&self) -> String;

    /// `None` if every sample was skipped.
    fn produce<'a>(&'a self, ticket: &'a mut Ticket) -> BoxFuture<'a, Result<Option<B>>>;
}

/// The order for one batch.
pub(crate) struct Ticket {
    pub order: Order,
    /// Its samples' places in the order. Padding lies past the end.
    pub positions: Vec<u64>,
    pub claim: Claim,
    pub may_skip: bool,
    pub valid_masks: bool,
    pub skipped: Vec<Error>,
    pub statistics: Arc<Mutex<Statistics>>,
}

impl Ticket {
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

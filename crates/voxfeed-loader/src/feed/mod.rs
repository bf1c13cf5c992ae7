//! What makes a loader's batches, once the loader has said which samples go into each.

mod budget;
mod crops;
mod items;
mod signature;

use std::sync::{Arc, Mutex};

pub(crate) use budget::{Budget, Grant};
pub use crops::DeviceBatch;
pub(crate) use crops::{Described, compile, launch};
use futures::future::BoxFuture;
use voxfeed_io::Reader;

use self::budget::Reservation;
use crate::{BoxError, Engine, Error, Fingerprint, Result, State, Statistics, order::Order};

/// A dataset, bound to the threads that turn its samples into batches of type `B`.
pub struct Feed<B> {
    pub(crate) source: Arc<dyn BatchSource<B>>,
    /// The reader, whose runtime runs the batches' tasks.
    pub(crate) reader: Reader,
    pub(crate) engine: Option<Arc<Engine>>,
}

impl<B> Feed<B> {
    /// This feed, ready to go on with the run of `state`, if there is one.
    pub(crate) fn resuming(mut self, state: Option<&State>) -> Self {
        if let Some(state) = state {
            let source =
                Arc::get_mut(&mut self.source).expect("only a loader shares a feed's source");
            source.resume_recipe(state.recipe());
        }
        self
    }
}

pub(crate) trait BatchSource<B>: Send + Sync {
    fn len(&self) -> u64;

    fn fingerprint(&self) -> Fingerprint;

    fn recipe(&self) -> String;

    /// Goes back to the `saved` recipe, if that is the source's own as an earlier release had it.
    fn resume_recipe(&mut self, _saved: &str) {}

    /// Makes one batch, or `None` if every sample was skipped.
    fn produce<'a>(&'a self, request: &'a mut BatchRequest) -> BoxFuture<'a, Result<Option<B>>>;
}

/// The request for one batch, and the samples that were skipped in it.
pub(crate) struct BatchRequest {
    pub order: Order,
    /// The samples' places in the order. Padding lies past the end.
    pub positions: Vec<u64>,
    pub reservation: Reservation,
    /// Whether the batch is described long before its turn.
    pub is_ahead: bool,
    /// Whether its description has turned out so small that many can be held.
    pub is_light: bool,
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

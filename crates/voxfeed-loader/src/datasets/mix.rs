use rand::RngExt;

use super::weights::Weights;
use crate::{
    BoxError, Context, Dataset, Fingerprint, Result, Sample, dataset::AnyDataset, error::ensure,
};

/// Draws each sample from one of several datasets, by weight and with replacement.
#[must_use]
pub struct Mix<T> {
    len: u64,
    parts: Vec<Box<dyn AnyDataset<T>>>,
    weights: Weights,
}

impl<T> Mix<T> {
    /// A mixture with `len` samples in an epoch, and no dataset yet.
    pub fn new(len: u64) -> Self {
        Self { len, parts: Vec::new(), weights: Weights::default() }
    }

    /// Adds a dataset, whose share is its `weight` over the sum of all weights.
    ///
    /// # Errors
    ///
    /// If the weight is negative or not finite, or the dataset is empty though its weight is above 0.
    pub fn with(mut self, weight: f64, dataset: impl Dataset<Data = T>) -> Result<Self> {
        let is_usable = weight >= 0.0 && (self.weights.total() + weight).is_finite();
        ensure(is_usable, || format!("a weight must be finite and not negative, not {weight}"))?;
        ensure(weight == 0.0 || !dataset.is_empty(), || "cannot mix an empty dataset in".into())?;
        self.parts.push(Box::new(dataset));
        self.weights.push(weight);
        Ok(self)
    }
}

impl<T: Send + 'static> Dataset for Mix<T> {
    type Data = T;

    fn len(&self) -> u64 {
        self.len
    }

    async fn sample(&self, _: u64, context: &mut Context) -> Result<Sample<T>, BoxError> {
        ensure(self.weights.total() > 0.0, || "the mixture has no dataset with a weight".into())?;
        let part = &*self.parts[self.weights.draw(context.rng())];
        part.describe(context.rng().random_range(0..part.samples()), context).await
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.bytes("mix").floats(self.weights.running_totals());
        self.parts.iter().for_each(|part| (**part).add_to(fingerprint));
    }
}

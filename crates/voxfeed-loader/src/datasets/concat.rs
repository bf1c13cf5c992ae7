use crate::{BoxError, Context, Dataset, Error, Fingerprint, Sample, dataset::AnyDataset};

/// The samples of several datasets, one dataset after the other.
#[must_use]
pub struct Concat<T> {
    /// The datasets, each with the index of its first sample.
    parts: Vec<(u64, Box<dyn AnyDataset<T>>)>,
    len: u64,
}

impl<T> Concat<T> {
    /// The samples of `datasets`, in order.
    pub fn new(datasets: impl IntoIterator<Item = impl Dataset<Data = T>>) -> Self {
        datasets.into_iter().fold(Self { parts: Vec::new(), len: 0 }, Self::then)
    }

    /// Adds a dataset, which may be of another type, at the end.
    pub fn then(mut self, dataset: impl Dataset<Data = T>) -> Self {
        let start = self.len;
        self.len = start.saturating_add(dataset.len());
        self.parts.push((start, Box::new(dataset)));
        self
    }
}

impl<T: Send + 'static> Dataset for Concat<T> {
    type Data = T;

    fn len(&self) -> u64 {
        self.len
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<T>, BoxError> {
        let begun = &self.parts[..self.parts.partition_point(|(start, _)| *start <= index)];
        let (start, part) =
            begun.last().ok_or_else(|| Error::Invalid("the dataset is empty".into()))?;
        (**part).describe(index - start, context).await
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.bytes("concat");
        self.parts.iter().for_each(|(_, part)| (**part).add_to(fingerprint));
    }
}

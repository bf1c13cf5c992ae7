use std::{ops::Range, sync::Arc};

use voxfeed_ops::Seed;

use crate::{
    BoxError, Context, Dataset, Fingerprint, Result, Sample, dataset::AnyDataset, error::ensure,
    order::permute,
};

/// Some of a dataset's samples.
pub struct Subset<D> {
    whole: Arc<D>,
    choice: Choice,
}

enum Choice {
    Range(Range<u64>),
    Shuffled(Range<u64>, Seed),
    Listed(Vec<u64>),
}

impl<D: Dataset> Subset<D> {
    /// The samples in `range`.
    ///
    /// # Errors
    ///
    /// If `range` does not lie within the dataset.
    pub fn range(dataset: D, range: Range<u64>) -> Result<Self> {
        let len = dataset.len();
        ensure(range.start <= range.end && range.end <= len, || {
            format!("the range {range:?} does not lie in a dataset of {len} samples")
        })?;
        Ok(Self { whole: Arc::new(dataset), choice: Choice::Range(range) })
    }

    /// The samples at `indices`, in that order.
    ///
    /// # Errors
    ///
    /// If an index lies past the end of the dataset.
    pub fn of(dataset: D, indices: impl IntoIterator<Item = u64>) -> Result<Self> {
        let (len, indices) = (dataset.len(), Vec::from_iter(indices));
        indices.iter().try_for_each(|&index| {
            ensure(index < len, || format!("there is no sample {index} in a dataset of {len}"))
        })?;
        Ok(Self { whole: Arc::new(dataset), choice: Choice::Listed(indices) })
    }

    /// Splits all samples at random into disjoint parts, with sizes in proportion to `shares`.
    ///
    /// This separates samples, not space: to keep voxels apart, use
    /// [`Case::region`](super::Case::region).
    ///
    /// # Errors
    ///
    /// If a share is negative or not finite, or all are 0.
    pub fn split<const N: usize>(dataset: D, shares: [f64; N], seed: u64) -> Result<[Self; N]> {
        let total: f64 = shares.iter().sum();
        ensure(shares.iter().all(|&share| share >= 0.0) && total.is_normal(), || {
            format!("the shares {shares:?} must be finite, not negative, and not all zero")
        })?;
        let (len, whole) = (dataset.len(), Arc::new(dataset));
        let (mut sum, mut end) = (0.0, 0);
        Ok(shares.map(|share| {
            let start = end;
            sum += share;
            end =
                if sum < total { len.min((sum / total * len as f64).round() as u64) } else { len };
            Self {
                whole: Arc::clone(&whole),
                choice: Choice::Shuffled(start..end, Seed::new(seed)),
            }
        }))
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    type Data = D::Data;

    fn len(&self) -> u64 {
        match &self.choice {
            Choice::Range(range) | Choice::Shuffled(range, _) => range.end - range.start,
            Choice::Listed(indices) => indices.len() as u64,
        }
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<D::Data>, BoxError> {
        ensure(index < self.len(), || format!("the subset has only {} samples", self.len()))?;
        let in_whole = |index| match &self.choice {
            Choice::Range(range) => range.start + index,
            Choice::Shuffled(range, key) => permute(range.start + index, self.whole.len(), *key),
            Choice::Listed(indices) => indices[index as usize],
        };
        let index = in_whole(index);
        context.descend(in_whole(0), index);
        self.whole.sample(index, context).await
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        self.whole.add_to(match &self.choice {
            Choice::Range(range) => fingerprint.bytes("range").integer(range.start),
            Choice::Shuffled(range, key) => {
                fingerprint.bytes("split").integer(range.start).integer(key.bits())
            }
            Choice::Listed(indices) => {
                fingerprint.bytes("list").bytes(bytemuck::cast_slice(indices))
            }
        });
    }
}

//! Averages tensors over the ranks, packed into a few large buckets.

use burn::tensor::{DType, Device as BurnDevice, Shape, Tensor};

use super::ProcessGroup;
use crate::Result;

/// Each collective has a fixed cost, so small tensors share one. A larger tensor is a bucket alone.
const BUCKET_BYTES: usize = 25 << 20;

/// A tensor of any rank that is to be averaged.
pub(super) struct Entry {
    shape: Shape,
    dtype: DType,
    device: BurnDevice,
    /// The elements in a row. `None` counts as zeros.
    pub values: Option<Tensor<1>>,
}

impl Entry {
    /// An entry of the shape and type of `like`.
    pub fn new<const D: usize>(like: &Tensor<D>, values: Option<Tensor<D>>) -> Self {
        let (shape, device) = (like.shape(), like.device().without_autodiff());
        // Burn cannot reshape to a length of 0.
        let len = shape.num_elements();
        let values = values.filter(|_| len > 0).map(|it| it.without_autodiff().reshape([len]));
        Self { shape, dtype: like.dtype(), device, values }
    }

    pub fn into_tensor<const D: usize>(self) -> Option<Tensor<D>> {
        Some(self.values?.reshape(self.shape))
    }

    fn len(&self) -> usize {
        self.shape.num_elements()
    }

    /// The type in which the entry is summed. In 16 bits, each rank would add its rounding error.
    fn sum_dtype(&self) -> DType {
        if self.dtype == DType::F64 { DType::F64 } else { DType::F32 }
    }
}

impl ProcessGroup {
    /// The mean of each of `tensors` over all ranks, in which each rank counts by its `samples`.
    ///
    /// This is [`average_gradients`](Self::average_gradients) for a model that is a list of tensors.
    /// The means have no autodiff. They are zeros if no rank has a sample.
    ///
    /// # Errors
    ///
    /// If the group has [failed](Self#failures), the ranks' tensors differ in shape or type, or a
    /// tensor is not on the group's GPU.
    pub fn average<const D: usize>(
        &self,
        tensors: Vec<Tensor<D>>,
        samples: usize,
    ) -> Result<Vec<Tensor<D>>> {
        if self.shard().world() == 1 && samples > 0 {
            return Ok(tensors.into_iter().map(Tensor::without_autodiff).collect());
        }
        let mut entries = Vec::from_iter(tensors.iter().map(|it| Entry::new(it, Some(it.clone()))));
        self.average_entries("average", &mut entries, samples)?;
        let mean = |(entry, own): (Entry, Tensor<D>)| {
            entry.into_tensor().unwrap_or_else(|| own.without_autodiff().zeros_like())
        };
        Ok(entries.into_iter().zip(tensors).map(mean).collect())
    }

    /// Replaces each entry's values by their weighted mean, or by `None` if no rank has any.
    pub(super) fn average_entries(
        &self,
        call: &str,
        entries: &mut [Entry],
        samples: usize,
    ) -> Result<()> {
        // The gradient of no samples may be NaN, which a weight of 0 would not remove.
        if samples == 0 {
            entries.iter_mut().for_each(|entry| entry.values = None);
        }
        let mut counts = vec![samples as f64];
        counts.extend(entries.iter().map(|entry| f64::from(entry.values.is_some())));
        let layout = Vec::from_iter(entries.iter().map(|it| (it.shape.clone(), it.dtype)));
        self.begin(call, layout, &mut counts)?;

        let present = entries.iter_mut().zip(&counts[1..]).filter(|(_, ranks)| **ranks > 0.0);
        let mut buckets = fill(present.map(|(entry, _)| entry));
        let share = samples as f64 / counts[0];
        let packed = buckets.iter_mut().map(|bucket| pack(bucket) * share).collect();
        let sums = self.exchange(packed, |backend, packed| backend.sum_tensors(packed))?;
        buckets.into_iter().zip(sums).for_each(|(bucket, sums)| unpack(&sums, bucket));
        Ok(())
    }
}

fn fill<'a>(entries: impl Iterator<Item = &'a mut Entry>) -> Vec<Vec<&'a mut Entry>> {
    let (mut buckets, mut filled) = (Vec::<Vec<&mut Entry>>::new(), 0);
    for entry in entries {
        let bytes = entry.len() * entry.sum_dtype().size();
        filled += bytes;
        match buckets.last_mut() {
            Some(last) if filled <= BUCKET_BYTES && last[0].sum_dtype() == entry.sum_dtype() => {
                last.push(entry);
            }
            _ => {
                buckets.push(vec![entry]);
                filled = bytes;
            }
        }
    }
    buckets
}

fn pack(bucket: &mut [&mut Entry]) -> Tensor<1> {
    let part = |entry: &mut &mut Entry| match entry.values.take() {
        Some(values) => values.cast(entry.sum_dtype()),
        None => Tensor::zeros([entry.len()], (&entry.device, entry.sum_dtype())),
    };
    Tensor::cat(bucket.iter_mut().map(part).collect(), 0)
}

fn unpack(sums: &Tensor<1>, bucket: Vec<&mut Entry>) {
    let mut start = 0;
    for entry in bucket {
        entry.values = Some(sums.clone().narrow(0, start, entry.len()).cast(entry.dtype));
        start += entry.len();
    }
}

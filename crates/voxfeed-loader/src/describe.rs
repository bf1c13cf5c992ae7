//! The first stage: asks the dataset for a batch's samples, and plans their arrays.

use std::{any::Any, ops::Range, panic::AssertUnwindSafe};

use futures::{FutureExt, future::join_all};
use voxfeed_ops::{
    Crop, Role, Seed,
    sampler::{Plan, Planner, Values},
};

use crate::{BoxError, Dataset, Error, Result, Sample, order::Order};

/// A batch that needs only the device.
pub(crate) struct Described<T> {
    pub plans: Vec<Plan>,
    pub manifest: Manifest<T>,
}

/// All that is known of a batch but its voxels.
pub(crate) struct Manifest<T> {
    /// One for each plan.
    pub arrays: Vec<(String, Role)>,
    pub indices: Vec<u64>,
    pub seeds: Vec<Seed>,
    pub data: Vec<T>,
}

/// Describes the samples at `positions` of an epoch, of which there is at least one.
pub(crate) async fn describe<D: Dataset>(
    dataset: &D,
    order: Order,
    positions: Range<u64>,
    planner: Planner,
) -> Result<Described<D::Data>> {
    let indices: Vec<u64> = positions.map(|position| order.index(position)).collect();
    let samples =
        join_all(indices.iter().map(|&index| sample(dataset, index, order.dataset_seed(index))))
            .await;
    let samples: Vec<_> = samples.into_iter().collect::<Result<_>>()?;

    let arrays: Vec<_> =
        samples[0].crops.iter().map(|(name, role, _)| (name.clone(), *role)).collect();
    let mut columns: Vec<Vec<Crop>> = vec![Vec::new(); arrays.len()];
    let mut data = Vec::with_capacity(samples.len());
    for (&index, sample) in indices.iter().zip(samples) {
        let crops =
            in_order_of(&arrays, sample.crops).map_err(|cause| Error::Sample { index, cause })?;
        columns.iter_mut().zip(crops).for_each(|(column, crop)| column.push(crop));
        data.push(sample.data);
    }

    let plan = |((_, role), crops): (&(String, Role), &Vec<Crop>)| {
        planner.plan(crops, if *role == Role::Label { Values::Label } else { Values::Float })
    };
    let plans = arrays.iter().zip(&columns).map(plan).collect::<Result<_, _>>()?;
    let seeds = indices.iter().map(|&index| order.pipeline_seed(index)).collect();
    Ok(Described { plans, manifest: Manifest { arrays, indices, seeds, data } })
}

async fn sample<D: Dataset>(dataset: &D, index: u64, seed: Seed) -> Result<Sample<D::Data>> {
    // The dataset is only borrowed, and the consumer learns of the panic.
    let sample = AssertUnwindSafe(async { dataset.sample(index, &mut seed.rng()).await })
        .catch_unwind()
        .await;
    sample
        .unwrap_or_else(|panic| Err(describe_panic(&*panic)))
        .map_err(|cause| Error::Sample { index, cause })
}

fn describe_panic(panic: &(dyn Any + Send)) -> BoxError {
    let message = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    format!("the dataset panicked: {}", message.unwrap_or("no message")).into()
}

/// A sample's crop for each of the batch's `arrays`.
fn in_order_of(
    arrays: &[(String, Role)],
    crops: Vec<(String, Role, Crop)>,
) -> Result<Vec<Crop>, BoxError> {
    let mut ordered = vec![None; arrays.len()];
    for (name, role, crop) in crops {
        let Some(place) = arrays
            .iter()
            .position(|(other, _)| *other == name)
            .filter(|&place| arrays[place].1 == role)
        else {
            return Err(format!("it has `{name}` as {role:?}, but its batch has {arrays:?}").into());
        };
        if ordered[place].replace(crop).is_some() {
            return Err(format!("it has two arrays called `{name}`").into());
        }
    }
    let found = |(crop, (name, _)): (Option<Crop>, &(String, Role))| {
        crop.ok_or_else(|| format!("it lacks `{name}`, which others in its batch have").into())
    };
    ordered.into_iter().zip(arrays).map(found).collect()
}

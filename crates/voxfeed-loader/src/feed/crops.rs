//! Batches of crops: described by a dataset, then sampled and transformed on the device.

use std::{
    collections::BTreeMap, future::poll_fn, panic::AssertUnwindSafe, pin::pin, sync::Arc,
    time::Instant,
};

use futures::{
    FutureExt,
    channel::oneshot,
    future::{BoxFuture, join_all},
};
use voxfeed_ops::{
    Arrays, Crop, Image, Role,
    pipeline::Pipeline,
    sampler::{Failure, Plan, Planner, Values},
};

use super::{Feed, Source, Ticket};
use crate::{
    BoxError, Context, Dataset, Engine, Error, Fingerprint, Result, Sample,
    engine::Submitter,
    error::{guarded, panicked},
    lock,
    order::Order,
    probe::Prober,
};

/// A batch that the device has finished. Nothing writes to its arrays again.
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceBatch<T> {
    /// The sampled and transformed arrays.
    pub arrays: Arrays,
    /// Each sample's index in the dataset.
    pub indices: Vec<u64>,
    /// Each sample's own data.
    pub data: Vec<T>,
    /// How many of the last samples are padding.
    pub padding: usize,
}

struct Crops<D, F> {
    dataset: D,
    engine: Submitter,
    finishing: Arc<Finishing<F>>,
}

struct Finishing<F> {
    pipeline: Pipeline,
    finish: F,
}

struct Described<T> {
    index: u64,
    is_padding: bool,
    sample: Sample<T>,
}

impl<B: Send + 'static> Feed<B> {
    /// Batches of `dataset`'s crops. `finish` turns each into a `B`, on the device thread.
    pub fn of_crops<D: Dataset>(
        dataset: D,
        engine: Arc<Engine>,
        pipeline: Pipeline,
        finish: impl Fn(DeviceBatch<D::Data>) -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        pipeline.check()?;
        let finishing = Arc::new(Finishing { pipeline, finish });
        let source = Arc::new(Crops { dataset, engine: engine.submitter.clone(), finishing });
        Ok(Self { source, reader: engine.reader.clone(), engine: Some(engine) })
    }
}

impl<D, B, F> Source<B> for Crops<D, F>
where
    D: Dataset,
    B: Send + 'static,
    F: Fn(DeviceBatch<D::Data>) -> Result<B> + Send + Sync + 'static,
{
    fn len(&self) -> u64 {
        self.dataset.len()
    }

    fn fingerprint(&self) -> Fingerprint {
        let mut fingerprint = Fingerprint::new();
        self.dataset.fingerprint(&mut fingerprint);
        fingerprint
    }

    fn recipe(&self) -> String {
        self.finishing.pipeline.to_toml()
    }

    fn produce<'a>(&'a self, ticket: &'a mut Ticket) -> BoxFuture<'a, Result<Option<B>>> {
        Box::pin(async move {
            let started = Instant::now();
            let mut samples = self.describe(ticket).await?;
            lock(&ticket.statistics).describing += started.elapsed();
            // Each round that fails leaves some samples out.
            while !samples.is_empty() {
                let started = Instant::now();
                let plans = plan(self.engine.planner, &samples);
                lock(&ticket.statistics).planning += started.elapsed();
                let failure = match plans {
                    Ok(plans) => {
                        ticket.claim.reserve(plans.iter().map(Plan::output_bytes).sum()).await;
                        let (finishing, order) = (Arc::clone(&self.finishing), ticket.order);
                        let (reply, outcome) = oneshot::channel();
                        self.engine.submit(plans, move |images| {
                            if !reply.is_canceled() {
                                let _ = reply.send(match images {
                                    Ok(images) => Ok(finishing.run(samples, images, order)),
                                    Err(failure) => Err((failure, samples)),
                                });
                            }
                        });
                        match outcome.await.map_err(|_| Error::Stopped)? {
                            Ok(batch) => return batch.map(Some),
                            Err((failure, returned)) => {
                                samples = returned;
                                failure
                            }
                        }
                    }
                    Err(failure) => failure,
                };
                samples = without_failed(samples, failure, ticket)?;
            }
            Ok(None)
        })
    }
}

impl<D: Dataset, F: Send + Sync> Crops<D, F> {
    async fn sample(
        &self,
        order: Order,
        position: u64,
        prober: Prober,
    ) -> Result<Sample<D::Data>, BoxError> {
        let index = order.index(position);
        let mut context = Context::new(order, position % order.len(), index, prober);
        // The dataset is only borrowed, and the consumer learns of the panic.
        let sample = AssertUnwindSafe(async { self.dataset.sample(index, &mut context).await });
        sample.catch_unwind().await.map_err(panicked)?
    }

    async fn describe(&self, ticket: &mut Ticket) -> Result<Vec<Described<D::Data>>> {
        let (order, prober) = (ticket.order, Prober::default());
        let sample = |position: u64| self.sample(order, position, prober.clone());
        let samples: Vec<_> = ticket.positions.iter().copied().map(sample).collect();
        let mut samples = pin!(join_all(samples));
        // By the time that no sample can go on, all have asked for their probes.
        let samples = poll_fn(|task| {
            let progress = samples.as_mut().poll(task);
            prober.flush(&self.engine);
            progress
        });
        let mut described = Vec::new();
        for (position, sample) in ticket.positions.clone().into_iter().zip(samples.await) {
            let index = order.index(position);
            match sample.and_then(|sample| arrange(sample, described.first())) {
                Ok(sample) => {
                    described.push(Described {
                        index,
                        is_padding: position >= order.len(),
                        sample,
                    });
                }
                Err(cause) => ticket.skip(index, cause)?,
            }
        }
        Ok(described)
    }
}

/// Puts a sample's crops in the order of the batch's first, which it must agree with.
fn arrange<T>(mut sample: Sample<T>, first: Option<&Described<T>>) -> Result<Sample<T>, BoxError> {
    let model = &first.map_or(&sample, |first| &first.sample).crops;
    let mut ordered = vec![None; model.len()];
    for (name, role, crop) in &sample.crops {
        let Some(place) = model.iter().position(|(other, own, _)| (other, own) == (name, role))
        else {
            let arrays: Vec<_> = model.iter().map(|(name, role, _)| (name, role)).collect();
            return Err(format!("it has `{name}` as {role:?}, but its batch has {arrays:?}").into());
        };
        if model.iter().filter(|(other, ..)| other == name).count() > 1 || ordered[place].is_some()
        {
            return Err(format!("it has two arrays called `{name}`").into());
        }
        ordered[place] = Some((name.clone(), *role, crop.clone()));
    }
    if let Some(place) = ordered.iter().position(Option::is_none) {
        return Err(format!("it lacks `{}`, which others in its batch have", model[place].0).into());
    }
    sample.crops = ordered.into_iter().flatten().collect();
    Ok(sample)
}

/// A plan for each array of a batch that is not empty.
fn plan<T>(planner: Planner, samples: &[Described<T>]) -> Result<Vec<Plan>, Failure> {
    let plan_array = |(array, (_, role, _)): (usize, &(String, Role, Crop))| {
        let values = if *role == Role::Label { Values::Label } else { Values::Float };
        let crops: Vec<_> = samples.iter().map(|each| each.sample.crops[array].2.clone()).collect();
        planner.plan(&crops, values).map_err(|error| blame(planner, &crops, values, error))
    };
    samples[0].sample.crops.iter().enumerate().map(plan_array).collect()
}

/// Finds the crops that cannot be planned alone, or else beside the first.
fn blame(planner: Planner, crops: &[Crop], values: Values, error: voxfeed_ops::Error) -> Failure {
    for company in [&[], &crops[..1]] {
        let fails = |(number, crop): (usize, &Crop)| {
            let crops = [company, std::slice::from_ref(crop)].concat();
            Some((number, planner.plan(&crops, values).err()?))
        };
        let failures: BTreeMap<_, _> =
            crops.iter().enumerate().skip(company.len()).filter_map(fails).collect();
        if !failures.is_empty() {
            return Failure::Crops(failures);
        }
    }
    Failure::Whole(error)
}

fn without_failed<T>(
    samples: Vec<Described<T>>,
    failure: Failure,
    ticket: &mut Ticket,
) -> Result<Vec<Described<T>>> {
    let mut failures = match failure {
        Failure::Crops(failures) => failures,
        Failure::Whole(error) => return Err(error.into()),
    };
    let mut sound = Vec::new();
    for (number, sample) in samples.into_iter().enumerate() {
        match failures.remove(&number) {
            Some(error) => ticket.skip(sample.index, error.into())?,
            None => sound.push(sample),
        }
    }
    Ok(sound)
}

impl<F> Finishing<F> {
    fn run<T, B>(&self, samples: Vec<Described<T>>, images: Vec<Image>, order: Order) -> Result<B>
    where
        F: Fn(DeviceBatch<T>) -> Result<B>,
    {
        let named = samples[0].sample.crops.iter().zip(images);
        let arrays = named.fold(Arrays::default(), |arrays, ((name, role, _), image)| {
            arrays.with(name, *role, image)
        });
        let indices: Vec<_> = samples.iter().map(|sample| sample.index).collect();
        let seeds: Vec<_> = indices.iter().map(|&index| order.pipeline_seed(index)).collect();
        let padding = samples.iter().filter(|sample| sample.is_padding).count();
        let data = samples.into_iter().map(|described| described.sample.data).collect();
        let finish = || {
            // This waits for the device, which is what makes the batch safe to use on another stream.
            let arrays = self.pipeline.apply(arrays, &seeds)?;
            (self.finish)(DeviceBatch { arrays, indices: indices.clone(), data, padding })
        };
        guarded(finish).unwrap_or_else(|cause| Err(Error::Batch { indices, cause }))
    }
}

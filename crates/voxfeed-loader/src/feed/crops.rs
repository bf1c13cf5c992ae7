//! Batches of crops: described by a dataset, then sampled and transformed on the device.

use std::{future::poll_fn, panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Instant};

use futures::{
    FutureExt,
    channel::oneshot,
    future::{BoxFuture, join_all},
};
use voxfeed_ops::{
    Arrays, Device, Fence, Image,
    pipeline::{self, Pipeline, Program},
    sampler::{Failure, Plan},
};

use super::{
    Feed, Source, Ticket,
    layout::{arrange, compile, most_common},
};
use crate::{
    BoxError, Context, Dataset, Engine, Error, Fingerprint, Result, Sample,
    engine::Submitter,
    error::{guarded, panicked},
    lock,
    order::Order,
    probe::Prober,
};

/// A batch whose kernels have been launched. It is delivered once the device has finished those,
/// and any that the finishing step launches.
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
    /// What the pipeline drew.
    pub plan: pipeline::Plan,
}

struct Crops<D, F> {
    dataset: D,
    engine: Submitter,
    pipeline: Pipeline,
    finish: Arc<F>,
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
        let (submitter, finish) = (engine.submitter.clone(), Arc::new(finish));
        let source = Arc::new(Crops { dataset, engine: submitter, pipeline, finish });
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
        self.pipeline.to_toml()
    }

    fn produce<'a>(&'a self, ticket: &'a mut Ticket) -> BoxFuture<'a, Result<Option<B>>> {
        Box::pin(async move {
            let started = Instant::now();
            let mut samples = self.describe(ticket).await?;
            lock(&ticket.statistics).describing += started.elapsed();
            // Each round that fails leaves some samples out.
            while !samples.is_empty() {
                let failure = match self.transform(samples, ticket).await? {
                    Ok(batch) => return Ok(Some(batch)),
                    Err((failure, returned)) => {
                        samples = returned;
                        failure
                    }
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

    /// Reads and transforms `samples`, or gives them back with the reason why not.
    async fn transform<B: Send + 'static>(
        &self,
        samples: Vec<Described<D::Data>>,
        ticket: &mut Ticket,
    ) -> Result<Result<B, (Failure, Vec<Described<D::Data>>)>>
    where
        F: Fn(DeviceBatch<D::Data>) -> Result<B> + 'static,
    {
        let started = Instant::now();
        let indices = Vec::from_iter(samples.iter().map(|sample| sample.index));
        let seeds = Vec::from_iter(indices.iter().map(|&index| ticket.order.pipeline_seed(index)));
        let plan = self.pipeline.plan(&seeds)?;
        let compiled = guarded(|| {
            compile(
                &plan,
                self.engine.planner,
                &Vec::from_iter(samples.iter().map(|it| &it.sample)),
                ticket.valid_masks,
            )
        });
        lock(&ticket.statistics).planning += started.elapsed();
        let (program, reads) = match compiled.map_err(|cause| Error::Batch { indices, cause })? {
            Ok(compiled) => compiled,
            Err(failure) => return Ok(Err((failure, samples))),
        };

        let read_bytes: usize = reads.iter().map(Plan::output_bytes).sum();
        ticket.claim.reserve(read_bytes.max(program.output_bytes())).await;
        let (finish, (reply, outcome)) = (Arc::clone(&self.finish), oneshot::channel());
        let device = self.engine.device.clone();
        self.engine.submit(reads, move |images| {
            let outcome = match images {
                _ if reply.is_canceled() => return None,
                Ok(images) => launch(&device, &program, images, plan, samples, &*finish),
                Err(failure) => {
                    let _ = reply.send(Ok(Err((failure, samples))));
                    return None;
                }
            };
            // This wait is what makes the batch safe to use on another stream.
            let outcome = outcome.map(|(batch, arrays)| (batch, arrays.fence(&device)));
            Some(Box::new(move || {
                let finished = |(batch, fence): (B, Fence)| Ok(fence.wait().map(|()| Ok(batch))?);
                drop(reply.send(outcome.and_then(finished)));
            }))
        });
        outcome.await.map_err(|_| Error::Stopped)?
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
        let samples = samples.await;
        let (layout, mut described) = (most_common(samples.iter().flatten()), Vec::new());
        for (position, sample) in ticket.positions.clone().into_iter().zip(samples) {
            let index = order.index(position);
            match sample.and_then(|sample| arrange(sample, &layout)) {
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

/// Also gives the pipeline's results, which carry any failure of its kernels.
/// Gives the finished batch, and the arrays whose kernels the caller has yet to wait for.
fn launch<T, B>(
    device: &Device,
    program: &Program,
    images: Vec<Image>,
    plan: pipeline::Plan,
    samples: Vec<Described<T>>,
    finish: impl Fn(DeviceBatch<T>) -> Result<B>,
) -> Result<(B, Arrays)> {
    let indices: Vec<_> = samples.iter().map(|sample| sample.index).collect();
    let padding = samples.iter().filter(|sample| sample.is_padding).count();
    let data = samples.into_iter().map(|described| described.sample.data).collect();
    let finish = || {
        let (arrays, indices) = (program.start(images)?, indices.clone());
        // On the CPU a tensor must copy an array that has a clone, and a fence blocks in any case.
        let pending = if device.cuda_index().is_none() {
            arrays.fence(device).wait()?;
            Arrays::default()
        } else {
            arrays.clone()
        };
        Ok((finish(DeviceBatch { arrays, indices, data, padding, plan })?, pending))
    };
    guarded(finish).unwrap_or_else(|cause| Err(Error::Batch { indices, cause }))
}

//! Batches of crops: described by a dataset, then sampled and transformed on the device.

use std::{future::poll_fn, mem, panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Instant};

use futures::{
    FutureExt,
    channel::oneshot,
    future::{BoxFuture, join_all},
};
use voxfeed_ops::{
    Arrays, Device, Image,
    loading::{BatchProgram, Fence, as_when_saved},
    pipeline::{Pipeline, Plan},
    sampler::{Forecast, Planner, ReadPlan, SamplingError},
};

use super::{
    BatchRequest, BatchSource, Feed,
    signature::{arrange, most_common},
};
use crate::{
    BoxError, Context, Dataset, Engine, Error, Fingerprint, Result, Sample,
    engine::Submitter,
    error::{guarded, panicked},
    loader::lookahead,
    lock,
    order::Order,
    sample::{Derived, Prober},
};

/// A batch whose kernels have been launched. The consumer gets it once the device has finished
/// those, and any that the finishing step launches.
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
    /// What the pipeline drew for these samples.
    pub plan: Plan,
}

struct Crops<D, F> {
    dataset: D,
    engine: Submitter,
    derived: Arc<Derived>,
    pipeline: Pipeline,
    finish: Arc<F>,
}

pub(crate) struct Described<T> {
    pub index: u64,
    pub is_padding: bool,
    pub sample: Sample<T>,
}

impl<B: Send + 'static> Feed<B> {
    /// A feed of batches of `dataset`'s crops. `finish` turns each into a `B`, on the device
    /// thread.
    ///
    /// # Errors
    ///
    /// If a step of `pipeline` has a bad parameter.
    pub fn of_crops<D: Dataset>(
        dataset: D,
        engine: Arc<Engine>,
        pipeline: Pipeline,
        finish: impl Fn(DeviceBatch<D::Data>) -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        pipeline.check()?;
        let (submitter, finish) = (engine.submitter.clone(), Arc::new(finish));
        let derived = Arc::new(Derived::new(&engine));
        let source = Arc::new(Crops { dataset, engine: submitter, derived, pipeline, finish });
        Ok(Self { source, reader: engine.reader.clone(), engine: Some(engine) })
    }
}

impl<D, B, F> BatchSource<B> for Crops<D, F>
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

    fn resume_recipe(&mut self, saved: &str) {
        if let Some(earlier) = as_when_saved(saved, &self.pipeline) {
            self.pipeline = earlier;
        }
    }

    fn produce<'a>(&'a self, request: &'a mut BatchRequest) -> BoxFuture<'a, Result<Option<B>>> {
        Box::pin(async move {
            let started = Instant::now();
            let mut samples = self.describe(request).await?;
            lock(&request.statistics).describing += started.elapsed();
            // Each round that fails leaves some samples out.
            while !samples.is_empty() {
                let failure = match self.transform(samples, request).await? {
                    Ok(batch) => return Ok(Some(batch)),
                    Err((failure, returned)) => {
                        samples = returned;
                        failure
                    }
                };
                samples = without_failed(samples, failure, request)?;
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
        let derived = Arc::clone(&self.derived);
        let mut context = Context::new(order, position % order.len(), index, prober, derived);
        // The dataset is only borrowed, and the consumer learns of the panic.
        let sample = AssertUnwindSafe(async { self.dataset.sample(index, &mut context).await });
        sample.catch_unwind().await.map_err(panicked)?
    }

    /// Reads and transforms `samples`, or gives them back with the reason why not.
    async fn transform<B: Send + 'static>(
        &self,
        samples: Vec<Described<D::Data>>,
        request: &mut BatchRequest,
    ) -> Result<Result<B, (SamplingError, Vec<Described<D::Data>>)>>
    where
        F: Fn(DeviceBatch<D::Data>) -> Result<B> + 'static,
    {
        let started = Instant::now();
        let indices = Vec::from_iter(samples.iter().map(|sample| sample.index));
        let seeds = Vec::from_iter(indices.iter().map(|&index| request.order.pipeline_seed(index)));
        let plan = self.pipeline.plan(&seeds)?;
        let compiled = guarded(|| {
            compile(
                &plan,
                self.engine.planner,
                &Vec::from_iter(samples.iter().map(|it| &it.sample)),
                request.valid_masks,
            )
        });
        lock(&request.statistics).planning += started.elapsed();
        let (program, reads) = match compiled.map_err(|cause| Error::Batch { indices, cause })? {
            Ok(compiled) => compiled,
            Err(failure) => return Ok(Err((failure, samples))),
        };

        request.is_light = reads.iter().all(ReadPlan::is_light);
        if mem::take(&mut request.is_ahead) {
            self.engine.foresee(Forecast::of(&reads, lookahead::MAX_BATCHES));
        }
        let read_bytes: usize = reads.iter().map(ReadPlan::output_bytes).sum();
        request.reservation.reserve(read_bytes.max(program.output_bytes())).await;
        let (finish, (reply, outcome)) = (Arc::clone(&self.finish), oneshot::channel());
        let (device, is_one_call) =
            (self.engine.device.clone(), self.engine.finishes_on_cubecl_thread);
        self.engine.submit(reads, move |images| {
            let images = match images {
                _ if reply.is_canceled() => return None,
                Ok(images) => images,
                Err(failure) => {
                    let _ = reply.send(Ok(Err((failure, samples))));
                    return None;
                }
            };
            let start = || {
                let (batch, arrays) = launch(&device, &program, images, plan, samples, &*finish)?;
                // This wait is what makes the batch safe to use on another stream.
                Ok((batch, Fence::new(&device, &arrays)))
            };
            let outcome = match is_one_call {
                true => device
                    .client()
                    .exclusive(start)
                    .unwrap_or_else(|error| Err(Error::Ops(error.into()))),
                false => start(),
            };
            Some(Box::new(move || {
                let finished = |(batch, fence): (B, Fence)| Ok(fence.wait().map(|()| Ok(batch))?);
                drop(reply.send(outcome.and_then(finished)));
            }))
        });
        outcome.await.map_err(|_| Error::Stopped)?
    }

    async fn describe(&self, request: &mut BatchRequest) -> Result<Vec<Described<D::Data>>> {
        let (order, prober) = (request.order, Prober::default());
        let sample = |position: u64| self.sample(order, position, prober.clone());
        let samples: Vec<_> = request.positions.iter().copied().map(sample).collect();
        let mut samples = pin!(join_all(samples));
        // By the time that no sample can go on, all have asked for their probes.
        let samples = poll_fn(|task| {
            let progress = samples.as_mut().poll(task);
            prober.flush(&self.engine);
            progress
        });
        let samples = samples.await;
        let (signature, mut described) = (most_common(samples.iter().flatten()), Vec::new());
        for (position, sample) in request.positions.clone().into_iter().zip(samples) {
            let index = order.index(position);
            match sample.and_then(|sample| Ok(arrange(sample, &signature)?)) {
                Ok(sample) => {
                    described.push(Described {
                        index,
                        is_padding: position >= order.len(),
                        sample,
                    });
                }
                Err(cause) => request.skip(index, cause)?,
            }
        }
        Ok(described)
    }
}

fn without_failed<T>(
    samples: Vec<Described<T>>,
    failure: SamplingError,
    request: &mut BatchRequest,
) -> Result<Vec<Described<T>>> {
    let mut failures = match failure {
        SamplingError::Crops(failures) => failures,
        SamplingError::Whole(error) => return Err(error.into()),
    };
    let mut sound = Vec::new();
    for (number, sample) in samples.into_iter().enumerate() {
        match failures.remove(&number) {
            Some(error) => request.skip(sample.index, error.into())?,
            None => sound.push(sample),
        }
    }
    Ok(sound)
}

/// Launches the pipeline. Gives the finished batch, and the arrays whose kernels the caller has yet
/// to wait for, which carry any failure of those.
pub(crate) fn launch<T, B>(
    device: &Device,
    program: &BatchProgram,
    images: Vec<Image>,
    plan: Plan,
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
            Fence::new(device, &arrays).wait()?;
            Arrays::default()
        } else {
            arrays.clone()
        };
        Ok((finish(DeviceBatch { arrays, indices, data, padding, plan })?, pending))
    };
    guarded(finish).unwrap_or_else(|cause| Err(Error::Batch { indices, cause }))
}

/// The launches for arranged `samples`, of which there is at least one, and the reads that feed
/// them.
pub(crate) fn compile<T>(
    plan: &Plan,
    planner: Planner,
    samples: &[&Sample<T>],
    valid_masks: bool,
) -> Result<(BatchProgram, Vec<ReadPlan>), SamplingError> {
    let arrays = samples[0].crops.iter().enumerate().map(|(array, (name, role, _))| {
        (name.as_str(), *role, samples.iter().map(|it| it.crops[array].2.clone()).collect())
    });
    BatchProgram::compile(plan, arrays, planner, valid_masks)
}

//! Samples batches of a case's tiles, and boxes that guide the output, on an engine's thread.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use itertools::Itertools;
use voxfeed_io::Reader;
use voxfeed_ops::{
    Arrays, Crop, Device, Image, Role, Seed,
    loading::Fence,
    pipeline::{Axis, Pipeline, steps::Flip},
    sampler::{Forecast, Values},
};

use crate::{
    Context, DeviceBatch, Engine, Error, Options, Result,
    datasets::{Case, Place},
    feed::{Described, compile, launch},
    order::Order,
    sample::{Derived, Prober},
};

/// The brick cache holds a few layers of a column's tiles, or all of a small case.
const LEAST_CACHE_BYTES: usize = 32 << 20;
const MOST_CACHE_BYTES_ON_CPU: usize = 256 << 20;
const MOST_CACHE_BYTES_ON_GPU: usize = 1 << 30;
/// Batches are sampled ahead up to this size, within these counts.
const BYTES_AHEAD: usize = 256 << 20;
const LEAST_AHEAD: usize = 2;
const MOST_AHEAD: usize = 8;
/// Before that, the chunks under so many bytes of tiles are read into the host's cache.
const BYTES_FORESEEN: usize = 1 << 30;
const MOST_FORESEEN: usize = 256;

/// What an engine's thread will send.
pub(super) type Coming<T> = Receiver<Result<T>>;
pub(super) type Stage<B> = dyn Fn(DeviceBatch<Place>) -> Result<B> + Send + Sync;

pub(super) struct Batches<B> {
    pub engine: Arc<Engine>,
    case: Case,
    derived: Arc<Derived>,
    tile: [usize; 3],
    pub size: usize,
    /// For each way to mirror a tile, the ZYX axes that it reverses and its pipeline. The first reverses none.
    pub mirrors: Vec<([bool; 3], Pipeline)>,
    stage: Arc<Stage<B>>,
}

impl<B: Send + 'static> Batches<B> {
    pub fn new(
        case: &Case,
        (tile, size): ([usize; 3], usize),
        (pipeline, mirrors): (&Pipeline, &[Axis]),
        device: &Device,
        stage: Arc<Stage<B>>,
    ) -> Result<Self> {
        let is_on_gpu = device.cuda_index().is_some();
        let stored = case
            .volumes()
            .map(|it| it.info().bounds().voxels().saturating_mul(2 * it.info().data_type.size()));
        let most = if is_on_gpu { MOST_CACHE_BYTES_ON_GPU } else { MOST_CACHE_BYTES_ON_CPU };
        let cache_bytes = stored.fold(LEAST_CACHE_BYTES, usize::saturating_add).min(most);
        let reader = Reader::builder().workers(Options::default().workers(is_on_gpu)).build()?;
        let engine = Arc::new(Engine::with_reader(device, Some(cache_bytes), reader)?);
        let mirror = |axes: Vec<Axis>| {
            let flipped = [Axis::Z, Axis::Y, Axis::X].map(|axis| axes.contains(&axis));
            (
                flipped,
                axes.into_iter()
                    .fold(pipeline.clone(), |steps, axis| steps.then(Flip::new([axis]))),
            )
        };
        let (derived, mirrors) = (
            Arc::new(Derived::new(&engine)),
            mirrors.iter().copied().powerset().map(mirror).collect(),
        );
        Ok(Self { engine, case: case.clone(), derived, tile, size, mirrors, stage })
    }

    /// How many batches are sampled before the model needs them.
    pub fn ahead(&self) -> usize {
        (BYTES_AHEAD / self.bytes()).clamp(LEAST_AHEAD, MOST_AHEAD)
    }

    /// How many further batches are [prepared](Self::prepare).
    pub fn foreseen(&self) -> usize {
        (BYTES_FORESEEN / self.bytes()).min(MOST_FORESEEN)
    }

    fn bytes(&self) -> usize {
        self.size * self.tile.iter().product::<usize>() * size_of::<f32>()
    }

    /// Begins to read for a batch of `tiles` under mirror `number`, and gives what starts it. Each tile has
    /// an index, and a start in the case's region. The last is repeated to fill the batch.
    ///
    /// The first call may take long, since a case can be normalised by its own statistics.
    pub fn prepare<'a>(
        &'a self,
        tiles: &[(u64, [i64; 3])],
        number: usize,
    ) -> Result<impl FnOnce() -> Coming<B> + use<'a, B>> {
        let context = Context::new(
            Order::new(1, 0, 0, false),
            0,
            0,
            Prober::default(),
            Arc::clone(&self.derived),
        );
        let describe = |at: usize| {
            let (index, start) = tiles[at.min(tiles.len() - 1)];
            let sample = self.case.sample(self.case.place_at(start), self.tile, &context);
            let sample = self.engine.reader.runtime().block_on(sample)?;
            Ok(Described { index, is_padding: at >= tiles.len(), sample })
        };
        let samples = (0..self.size).map(describe).collect::<Result<Vec<_>>>()?;
        let plan = self.mirrors[number]
            .1
            .plan(&samples.iter().map(|it| Seed::new(it.index)).collect_vec())?;
        let engine = &self.engine.submitter;
        let (program, reads) = compile(
            &plan,
            engine.planner,
            &samples.iter().map(|it| &it.sample).collect_vec(),
            false,
        )
        .map_err(voxfeed_ops::Error::from)?;
        let (device, stage) = (engine.device.clone(), Arc::clone(&self.stage));
        if number == 0 {
            engine.foresee(Forecast::of_sweep(&reads));
        }
        let then = move |images| launch(&device, &program, images, plan, samples, &*stage);
        Ok(move || submit(&self.engine, reads, then))
    }
}

/// What starts to sample each of `crops` as floats.
pub(super) fn prepare_crops<'a>(
    engine: &'a Engine,
    crops: &[Crop],
) -> Result<impl FnOnce() -> Coming<Vec<Image>> + use<'a>> {
    let reads = crops
        .chunks(1)
        .map(|crop| engine.submitter.planner.plan(crop, Values::Float))
        .try_collect()?;
    let hold = |images: Vec<Image>| {
        let named = images.iter().enumerate();
        let arrays = named.fold(Arrays::default(), |all, (at, it)| {
            all.with(at.to_string(), Role::Auxiliary, it.clone())
        });
        Ok((images, arrays))
    };
    Ok(move || submit(engine, reads, hold))
}

/// Sends what `then` makes of the images of `reads`, once the device has written the arrays beside it.
fn submit<T: Send + 'static>(
    engine: &Engine,
    reads: Vec<voxfeed_ops::sampler::ReadPlan>,
    then: impl FnOnce(Vec<Image>) -> Result<(T, Arrays)> + Send + 'static,
) -> Coming<T> {
    let ((reply, coming), device) = (crossbeam_channel::bounded(1), engine.device().clone());
    engine.submitter.submit(reads, move |images| {
        let made =
            images.map_err(|failure| Error::from(voxfeed_ops::Error::from(failure))).and_then(then);
        // This wait is what makes the result safe to use on another stream.
        let made = made.map(|(made, arrays)| (made, Fence::new(&device, &arrays)));
        Some(Box::new(move || {
            drop(reply.send(made.and_then(|(made, fence)| Ok(fence.wait().map(|()| made)?))))
        }))
    });
    coming
}

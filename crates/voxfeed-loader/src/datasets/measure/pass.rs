//! A pass over the stored voxels of many cases, tile by tile, while later tiles are being read.

use std::{
    collections::VecDeque,
    mem,
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use crossbeam_channel::Receiver;
use itertools::Itertools;
use voxfeed_io::{ErrorKind, Reader};
use voxfeed_ops::{
    Device, Image,
    sampler::{ReadPlan, Values},
};

use super::{
    tally::Tally,
    tiles::{LAUNCH_VALUES, Tile, exact_values},
};
use crate::{
    Engine, Error, Options, Result,
    datasets::Case,
    error::{ensure, ensure_count},
    lock,
};

/// The most tiles of small images that wait to share launches.
const TILES_WAITING: usize = 256;
/// Four launches are about one CT scan, so each worker has one to inflate.
const LAUNCHES_PER_WORKER: usize = 4;
/// Even the smallest launch counts as this share of a full one, which bounds their number.
const LEAST_COST: usize = LAUNCH_VALUES / 4;
const HOST_CACHE_BYTES_PER_WORKER: usize = 128 << 20;
const LEAST_HOST_CACHE_BYTES: usize = 512 << 20;
const DEVICE_CACHE_BYTES: usize = 1 << 30;
const MAX_WORKERS: usize = 16;
/// Each takes 1.5 MiB for its histogram.
const MAX_CHANNELS: usize = 1024;

pub(super) struct Pass<'a> {
    cases: &'a [Case],
    mask: Option<&'a str>,
    progress: &'a dyn Fn(f64) -> ControlFlow<()>,
    engine: Engine,
    /// How much may be under way, as the tiles' costs.
    cost_ahead: usize,
    pub channels: usize,
}

impl<'a> Pass<'a> {
    pub fn new(
        cases: &'a [Case],
        mask: Option<&'a str>,
        device: &Device,
        progress: &'a dyn Fn(f64) -> ControlFlow<()>,
    ) -> Result<Self> {
        let first = cases.first().ok_or_else(|| Error::Invalid("statistics need a case".into()))?;
        let kind =
            |case: &Case| (case.stored_bands().map(|it| it.0.info().shape[0]).sum(), case.rank());
        let (channels, rank): (usize, _) = kind(first);
        ensure_count(channels, MAX_CHANNELS, || {
            format!("statistics take 1 to {MAX_CHANNELS} channels, not {channels}")
        })?;
        for case in cases {
            let (own_channels, own_rank) = kind(case);
            ensure((own_channels, own_rank) == (channels, rank), || {
                format!(
                    "{} has {own_channels} channels in {own_rank}D, but {} has {channels} in {rank}D",
                    case.grid().location,
                    first.grid().location
                )
            })?;
            mask.map(|name| case.stored_mask(name)).transpose()?;
        }
        let workers = Options::default().workers(device.cuda_index().is_some()).min(MAX_WORKERS);
        let cache_bytes = LEAST_HOST_CACHE_BYTES.max(workers * HOST_CACHE_BYTES_PER_WORKER);
        let reader = Reader::builder().workers(workers).cache_bytes(cache_bytes).build()?;
        let engine = Engine::with_reader(device, Some(DEVICE_CACHE_BYTES), reader)?;
        Ok(Self {
            cases,
            mask,
            progress,
            engine,
            cost_ahead: workers * LAUNCHES_PER_WORKER * LAUNCH_VALUES,
            channels,
        })
    }

    /// Adds all voxels to each of `tallies`.
    pub fn run(&self, tallies: Vec<Tally>) -> Result<Vec<Tally>> {
        let (tallies, mut under_way) = (Arc::new(Mutex::new(tallies)), VecDeque::new());
        let tiles =
            self.cases.iter().map(|case| Tile::all_of(case, self.mask, &self.engine.reader));
        let mut tiles = tiles.flatten_ok().peekable();
        let bands = self.cases.iter().flat_map(Case::stored_bands);
        let all: f64 =
            bands.map(|(it, _, region)| (it.info().shape[0] * region.voxels()) as f64).sum();
        let mut planned = 0.0;
        while tiles.peek().is_some() {
            if (self.progress)(planned / all).is_break() {
                return Err(
                    voxfeed_io::Error::new(ErrorKind::Cancelled, "the pass was stopped").into()
                );
            }
            let (mut kinds, mut cost): (Vec<Vec<Tile>>, _) = (Vec::new(), 0);
            for tile in tiles.by_ref().take(TILES_WAITING) {
                let tile = tile?;
                planned += tile.image.shape().iter().product::<usize>() as f64;
                cost += tile.cost;
                match kinds.iter_mut().find(|alike| alike[0].kind() == tile.kind()) {
                    Some(alike) => alike.push(tile),
                    None => kinds.push(vec![tile]),
                }
                if cost >= LAUNCH_VALUES / 2 {
                    break;
                }
            }
            for alike in kinds {
                let (first_channel, tallies) = (alike[0].first_channel, Arc::clone(&tallies));
                let ignored_id = alike[0].ignored_id();
                let inflations = alike.iter().map(|it| Arc::clone(&it.inflations)).collect_vec();
                let cost = alike.iter().map(|tile| tile.cost).sum::<usize>().max(LEAST_COST);
                let outcome = self.submit(self.plans(alike)?, move |images| {
                    drop(inflations);
                    let (image, mask) = (images[0].array(), images.get(1).map(Image::array));
                    lock(&tallies)
                        .iter_mut()
                        .try_for_each(|it| it.add(image, (mask, ignored_id), first_channel))
                });
                under_way.push_back((outcome, cost));
            }
            while under_way.len() > 1
                && under_way.iter().map(|it| it.1).sum::<usize>() > self.cost_ahead
            {
                under_way.pop_front().map_or(Ok(()), |(outcome, _)| wait(outcome))?;
            }
        }
        under_way.into_iter().try_for_each(|(outcome, _)| wait(outcome))?;
        let counted = Arc::clone(&tallies);
        wait(
            self.submit(Vec::new(), move |_| lock(&counted).iter_mut().try_for_each(Tally::finish)),
        )?;
        Ok(mem::take(&mut *lock(&tallies)))
    }

    /// The read of the images of tiles of one kind, and then any of their masks.
    fn plans(&self, tiles: Vec<Tile>) -> Result<Vec<ReadPlan>> {
        let (planner, values) =
            (self.engine.submitter.planner, exact_values(tiles[0].image.volume()));
        let (images, masks): (Vec<_>, Vec<_>) =
            tiles.into_iter().map(|it| (it.image, it.mask)).unzip();
        let masks = masks.into_iter().collect::<Option<Vec<_>>>();
        let masks = masks.map(|masks| planner.plan(&masks, Values::Label));
        Ok([planner.plan(&images, values)].into_iter().chain(masks).try_collect()?)
    }

    /// Runs `work` on the device thread, with the images of `plans`.
    fn submit(
        &self,
        plans: Vec<ReadPlan>,
        work: impl FnOnce(Vec<Image>) -> voxfeed_ops::Result<()> + Send + 'static,
    ) -> Receiver<voxfeed_ops::Result<()>> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        self.engine.submitter.submit(plans, move |images| {
            let _ = reply.send(images.map_err(Into::into).and_then(work));
            None
        });
        outcome
    }
}

fn wait(outcome: Receiver<voxfeed_ops::Result<()>>) -> Result<()> {
    Ok(outcome.recv().map_err(|_| Error::Stopped)??)
}

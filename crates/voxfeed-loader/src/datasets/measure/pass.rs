//! A pass over the stored voxels of many cases, tile by tile, while later tiles are being read.

use std::{
    collections::VecDeque,
    iter, mem,
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use crossbeam_channel::Receiver;
use itertools::Itertools;
use voxfeed_io::{Block, DataType, ErrorKind, Inflation, Placement, Reader, Volume};
use voxfeed_ops::{
    Crop, Device, Image,
    loading::{Band, SharedGrid},
    sampler::{ReadPlan, Values},
};

use super::tally::Tally;
use crate::{
    Engine, Error, Options, Result,
    datasets::Case,
    error::{ensure, ensure_count},
    lock,
};

/// The most values in one launch.
const LAUNCH_VALUES: usize = 1 << 23;
/// The most tiles of small images that wait to share launches.
const TILES_WAITING: usize = 256;
/// Four launches are about one CT scan, so each worker has one to inflate.
const LAUNCHES_PER_WORKER: usize = 4;
/// Even the smallest launch counts as this share of a full one, which bounds their number.
const LEAST_COST: usize = LAUNCH_VALUES / 4;
const HOST_CACHE_BYTES_PER_WORKER: usize = 128 << 20;
const MAX_WORKERS: usize = 16;
/// Each takes 1.5 MiB for its histogram.
const MAX_CHANNELS: usize = 1024;

/// A ZYX shape of tiles for a box of `lengths`. It is a power of two along each axis that is cut,
/// as chunks mostly are.
pub(in crate::datasets) fn tile_shape(lengths: [usize; 3], channels: usize) -> [usize; 3] {
    let mut tile = lengths.map(|length| length.max(1));
    let values = |tile: [usize; 3]| tile.into_iter().fold(channels, usize::saturating_mul);
    while values(tile) > LAUNCH_VALUES && tile != [1; 3] {
        let longest = (0..3).rev().max_by_key(|&axis| tile[axis]).unwrap_or_default();
        tile[longest] = tile[longest].next_power_of_two() / 2;
    }
    tile
}

/// The narrowest floats that hold the values of `volume`.
pub(in crate::datasets) fn exact_values(volume: &Volume) -> Values {
    let info = volume.info();
    if info.data_type.is_wider_than_f32() || info.scaling.is_some() {
        Values::Wide
    } else {
        Values::Float
    }
}

pub(super) struct Pass<'a> {
    cases: &'a [Case],
    mask: Option<&'a str>,
    progress: &'a dyn Fn(f64) -> ControlFlow<()>,
    engine: Engine,
    /// How much may be under way, as the tiles' costs.
    cost_ahead: usize,
    pub channels: usize,
}

/// A box of one band. Bands are measured apart, as each has voxels of its own.
struct Tile {
    image: Crop,
    mask: Option<Crop>,
    /// The number of the band's first channel in the image.
    first_channel: usize,
    /// They keep compressed scans in memory until their last tile is counted.
    inflations: Arc<[Inflation]>,
    /// Its values, or its share of those scans in values of two bytes if that is more.
    cost: usize,
}

impl Tile {
    /// Tiles of one kind can share a launch.
    fn kind(&self) -> impl PartialEq + use<> {
        let mask = self.mask.as_ref().map(|mask| (mask.shape(), mask.volume().info().data_type));
        (self.image.shape(), exact_values(self.image.volume()), self.first_channel, mask)
    }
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
        let options = Options::default();
        let workers = options.workers(device.cuda_index().is_some()).min(MAX_WORKERS);
        let cache_bytes = options.host_cache_bytes.max(workers * HOST_CACHE_BYTES_PER_WORKER);
        let reader = Reader::builder().workers(workers).cache_bytes(cache_bytes).build()?;
        let engine = Engine::with_reader(device, options.device_cache_bytes, reader)?;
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
        let mut tiles = self.cases.iter().map(|case| self.tiles(case)).flatten_ok().peekable();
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
                let inflations = alike.iter().map(|it| Arc::clone(&it.inflations)).collect_vec();
                let cost = alike.iter().map(|tile| tile.cost).sum::<usize>().max(LEAST_COST);
                let outcome = self.submit(self.plans(alike)?, move |images| {
                    drop(inflations);
                    let (image, mask) = (images[0].array(), images.get(1).map(Image::array));
                    lock(&tallies).iter_mut().try_for_each(|it| it.add(image, mask, first_channel))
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

    fn tiles(&self, case: &'a Case) -> Result<impl Iterator<Item = Tile>> {
        let mask = self.mask.map(|name| case.stored_mask(name)).transpose()?;
        let mask =
            mask.map(|(volume, alignment)| zero_where_unlabelled(volume).map(|it| (it, alignment)));
        let (mask, mut channels) = (mask.transpose()?, 0);
        Ok(case.stored_bands().flat_map(move |(volume, alignment, region)| {
            let (first_channel, own_channels) = (channels, volume.info().shape[0]);
            channels += own_channels;
            let (Block { origin: [_, origin @ ..], shape: [_, shape @ ..], .. }, mask) =
                (region, mask.clone());
            let grid =
                SharedGrid { voxel_sides: Placement::IDENTITY.axes(), region: (origin, shape) };
            let to_first = Placement::IDENTITY.relative_to(alignment);
            let read = iter::once(volume).chain(mask.as_ref().map(|mask| &mask.0));
            let inflations: Arc<[_]> =
                read.filter_map(|it| self.engine.reader.inflate(it)).collect();
            let [z, y, x] = tile_shape(shape, own_channels);
            let held = inflations.iter().map(Inflation::bytes).sum::<usize>() as f64 / 2.0;
            let cost_per_voxel = (held / region.voxels() as f64).max(own_channels as f64);
            region.split([1, z, y, x]).map(move |block| {
                let ([_, origin @ ..], [_, shape @ ..]) = (block.origin, block.shape);
                let mask = mask.as_ref().map(|(volume, in_mask)| {
                    let alignment = in_mask.of_frame(to_first);
                    let is_flat = volume.info().axes.spatial_rank() == 2;
                    let alignment = if is_flat { alignment.flattened() } else { alignment };
                    grid.crop([Band::new(volume, alignment)], origin, shape)
                });
                let (image, inflations) = (Crop::of_block(volume, block), Arc::clone(&inflations));
                let cost = (cost_per_voxel * block.voxels() as f64) as usize;
                Tile { image, mask, first_channel, inflations, cost }
            })
        }))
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

/// `mask` with 0 where it ends, is missing or has its fill id.
fn zero_where_unlabelled(mask: &Volume) -> voxfeed_io::Result<Volume> {
    let info = mask.info();
    match info.fill_id.filter(|&id| info.nodata.is_none() && info.data_type.holds_id(id)) {
        Some(id) if info.data_type == DataType::U64 => {
            mask.with_nodata(id.cast_unsigned())?.with_fill_id(0)
        }
        Some(id) => mask.with_nodata(id)?.with_fill_id(0),
        None => mask.with_fill_id(0),
    }
}

fn wait(outcome: Receiver<voxfeed_ops::Result<()>>) -> Result<()> {
    Ok(outcome.recv().map_err(|_| Error::Stopped)??)
}

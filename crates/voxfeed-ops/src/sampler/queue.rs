//! Serves plans in order, while the bricks of later plans are already on their way.

use std::{
    collections::{BTreeMap, VecDeque},
    marker::PhantomData,
};

use cubecl::{future::block_on, prelude::Client};
use itertools::Itertools;
use voxfeed_io::{Block, ErrorKind, Reader, Volume};
use voxfeed_kernels::{
    decode::Destination,
    sample::{self, BrickPool, PAGE_BYTES},
};

use super::{
    Forecast, Planner, ReadPlan, SamplerStatistics, SamplingError,
    brick::{BrickKey, block_of, brick_shape},
    brick_cache::{BrickCache, Loads},
    decode::{DecodeRequest, Decoder, TargetBox, policy},
    page_table::LockedPages,
    plan::{Part, PlannedImage, Routes},
    upload::Uploads,
};
use crate::{Device, Error, Image, Result, crop::Values, image::ImageSpec};

/// A voxel needs up to nine: its eight neighbours' bricks, and the brick of fill values.
const MIN_PAGES: usize = 16;

/// A brick cache and the plans that wait for it.
///
/// CubeCL gives each thread a stream and does not order writes between streams. So uploads,
/// evictions and sampling must all come from one thread, and a queue is not `Send`.
pub struct Queue {
    /// Each plan's output, and its number of parts.
    plans: VecDeque<(PlannedImage, usize)>,
    /// The oldest parts, whose pages are locked.
    admitted: VecDeque<Admitted>,
    /// The other parts, for which there is no room yet.
    waiting: VecDeque<Part>,
    uploads: Uploads,
    /// Declared after `uploads`, whose reader must be gone before the decoder waits for its chunks.
    decoder: Decoder,
    cache: BrickCache,
    planner: Planner,
    statistics: SamplerStatistics,
    /// Declared last, so that it is dropped after everything that holds device memory.
    stream: Stream,
}

struct Admitted {
    part: Part,
    pages: Vec<u32>,
    /// The pages of other bricks, which are loaded with the part's because they share chunks.
    pages_ahead: Vec<u32>,
    uploads: usize,
    decodes: Vec<DecodeRequest>,
}

/// This thread's stream. Its memory pools outlive the thread, so they are emptied on drop.
struct Stream {
    client: Client,
    _not_send: PhantomData<*const ()>,
}

impl Drop for Stream {
    fn drop(&mut self) {
        // A device that has failed has nothing left to release.
        let _ = self.client.memory_cleanup();
    }
}

impl Queue {
    /// The size with which a [growing](Self::growing) cache starts, and by which it grows and shrinks.
    pub const STEP_BYTES: usize = 128 << 20;

    /// A queue whose brick cache takes `cache_bytes` of the device's memory: at least 512 KiB.
    ///
    /// # Errors
    ///
    /// If `cache_bytes` is too few, or more than the device has room for.
    pub fn new(device: &Device, reader: Reader, cache_bytes: usize) -> Result<Self> {
        let capacity = cache_bytes / PAGE_BYTES;
        if capacity < MIN_PAGES {
            return Err(Error::Invalid(format!(
                "a device cache of {cache_bytes} bytes is smaller than the least of 512 KiB"
            )));
        }
        let client = device.client();
        Ok(Self::with_pool(BrickPool::new(&client, capacity)?, client, reader))
    }

    /// A queue whose brick cache grows as bricks come, within a [limit](Self::set_limit).
    ///
    /// # Errors
    ///
    /// If the device has no room for the first step.
    pub fn growing(device: &Device, reader: Reader) -> Result<Self> {
        let client = device.client();
        let pool = BrickPool::growing(&client, Self::STEP_BYTES / PAGE_BYTES)?;
        Ok(Self::with_pool(pool, client, reader))
    }

    fn with_pool(pool: BrickPool, client: Client, reader: Reader) -> Self {
        // A single request has no earlier launch for its uploads to overlap with.
        let pool = if reader.revisits() { pool.with_upload_stream() } else { pool };
        Self {
            plans: VecDeque::new(),
            admitted: VecDeque::new(),
            waiting: VecDeque::new(),
            uploads: Uploads::new(pool.uploader().clone(), reader),
            decoder: Decoder::new(client.clone()),
            planner: Planner { capacity: pool.pages() },
            cache: BrickCache::new(pool),
            statistics: SamplerStatistics::default(),
            stream: Stream { client, _not_send: PhantomData },
        }
    }

    /// Lets a [growing](Self::growing) cache take up to `bytes`, in whole steps and at least one. It
    /// gives back what it has beyond that, once the plans whose bricks are loading have been popped.
    pub fn set_limit(&mut self, bytes: usize) {
        self.cache.set_limit(bytes);
        self.admit();
    }

    /// A planner whose plans fit this queue's cache.
    pub fn planner(&self) -> Planner {
        self.planner
    }

    /// The queue's cache hits, launches and fetched bytes so far.
    pub fn statistics(&self) -> SamplerStatistics {
        let reader = &self.uploads.reader;
        SamplerStatistics {
            brick_evictions: self.cache.table.evictions,
            brick_cache_bytes: self.cache.bytes() as u64,
            chunks: reader.cache_counts(),
            chunk_cache_bytes: reader.cached_bytes() as u64,
            decoded: reader.decode_counts(),
            fetched_bytes: reader.fetched_bytes(),
            brick_wait: self.uploads.waited + self.decoder.waited,
            ..self.statistics
        }
    }

    /// Adds a plan from [`planner`](Self::planner), and starts to fetch its bricks if there is
    /// room.
    pub fn push(&mut self, plan: ReadPlan) {
        self.plans.push_back((plan.output, plan.parts.len()));
        self.waiting.extend(plan.parts);
        self.admit();
    }

    /// Prepares the caches for plans that will be pushed later.
    pub fn foresee(&mut self, forecast: Forecast) {
        forecast.prepare(&mut self.cache, &self.uploads.reader);
    }

    /// Waits for the oldest plan's bricks and launches its sampling. `None` if there is no plan.
    ///
    /// The launch is not awaited: call [`Image::wait`] before another thread uses the image.
    ///
    /// # Errors
    ///
    /// If a chunk cannot be read, the plan is another queue's and does not fit, or the device fails
    /// or has no room.
    pub fn pop(&mut self) -> Option<Result<Image, SamplingError>> {
        let (output, mut parts) = self.plans.pop_front()?;
        let mut image =
            Image::allocate(&self.stream.client, output.spec).map_err(SamplingError::Whole);
        if let Ok(image) = &mut image {
            (image.metadata, image.has_missing) = (output.metadata.clone(), output.has_missing);
            image.is_wide = output.values == Values::Wide;
        }
        while parts > 0 {
            if image.is_ok() && self.admitted.is_empty() {
                image = Err(Error::Invalid("the plan was made for a larger cache".into()).into());
            }
            if image.is_err() {
                // Admitted parts must still load their bricks, which later plans may count on.
                let unadmitted = parts.saturating_sub(self.admitted.len());
                self.waiting.drain(..unadmitted);
                parts -= unadmitted;
            }
            if let Some(mut admitted) = self.admitted.pop_front_if(|_| parts > 0) {
                parts -= 1;
                image = self.serve(&mut admitted, &output, image);
                // The stream runs in order, so whatever overwrites these pages comes after the launch.
                self.cache.table.unlock(&admitted.pages);
                self.cache.table.unlock(&admitted.pages_ahead);
            }
            self.admit();
        }
        Some(image)
    }

    /// Returns the memory of dropped images to the device.
    pub fn trim(&self) {
        // A device that has failed says so at the next launch.
        let _ = self.stream.client.memory_cleanup();
    }

    pub(super) fn is_on_gpu(&self) -> bool {
        !self.cache.pool.is_on_host()
    }

    /// Empties the brick cache. No plan may be under way.
    pub(super) fn clear(&mut self) -> Result<()> {
        block_on(self.stream.client.sync())?;
        self.cache.table.clear();
        Ok(())
    }

    /// Decodes `block` straight into an image of `spec`. No plan may be under way.
    pub(super) fn decode(
        &mut self,
        volume: &Volume,
        block: Block,
        spec: ImageSpec,
    ) -> Result<Image> {
        let image = Image::allocate(&self.stream.client, spec)?;
        let [_, depth, height, width] = block.shape;
        let target_box =
            |(channel, block): (usize, Block)| TargetBox { block, first: channel * block.voxels() };
        let boxes = block.split([1, depth, height, width]).enumerate().map(target_box).collect();
        let reader = &self.uploads.reader;
        let request = self.decoder.push(reader, volume.clone(), boxes);
        let failures = self.decoder.finish(reader, &request, &Destination::array(&image.array));
        failures.into_iter().flatten().next().map_or(Ok(image), Err)
    }

    fn admit(&mut self) {
        if self.cache.is_too_large() {
            if !self.admitted.is_empty() {
                return;
            }
            self.cache.shrink();
        }
        while let Some(LockedPages { pages, missing, reuses_pages }) =
            self.waiting.front().and_then(|part| self.cache.lock(&part.bricks))
        {
            let part = self.waiting.pop_front().expect("the pages are for the front");
            self.statistics.brick_hits += (pages.len() - missing.len()) as u64;
            self.statistics.brick_misses += missing.len() as u64;
            let stays_packed = |(id, volume): (&u64, &Volume)| {
                policy::decodes_bricks(volume, self.is_on_gpu()).then_some(*id)
            };
            let ids = Vec::from_iter(part.volumes.iter().filter_map(stays_packed));
            let (packed, mut missing): (Loads, Loads) =
                missing.iter().partition(|(key, _)| ids.contains(&key.volume));
            let (whole_chunks, ahead) = match self.uploads.reader.revisits() {
                true => self.cache.complete_chunks(&mut missing, &part.volumes),
                false => Default::default(),
            };
            self.statistics.bricks_ahead += ahead.pages.len() as u64;
            if (reuses_pages || ahead.reuses_pages) && self.cache.pool.is_on_host() {
                // A launch that failed reads nothing, and its own image reports it.
                let _ = block_on(self.stream.client.sync());
            }
            let decodes = self.order_bricks(packed, &part);
            // SAFETY: launches that read the pages' old bricks have just ended. Parts are served in
            // order, so none that reads the new bricks is launched before these uploads have finished.
            let uploads = unsafe {
                self.uploads.push(missing, whole_chunks, &part.volumes, &self.cache.pool)
            };
            self.admitted.push_back(Admitted {
                part,
                pages,
                pages_ahead: ahead.pages,
                uploads,
                decodes,
            });
        }
    }

    fn order_bricks(&mut self, bricks: Loads, part: &Part) -> Vec<DecodeRequest> {
        let order = |(id, bricks): (u64, Loads)| {
            let volume = &part.volumes[&id];
            let target_box = |(key, page): (BrickKey, u32)| {
                let block = block_of(volume, &key);
                TargetBox { block, first: page as usize * block.voxels() }
            };
            let boxes = bricks.into_iter().map(target_box).collect();
            self.decoder.push(&self.uploads.reader, volume.clone(), boxes)
        };
        bricks.into_iter().into_group_map_by(|(key, _)| key.volume).into_iter().map(order).collect()
    }

    fn decode_bricks(&mut self, request: &DecodeRequest) {
        let target = Destination::pool(&self.cache.pool, brick_shape(&request.volume).lengths());
        let failures = self.decoder.finish(&self.uploads.reader, request, &target);
        for (target_box, failure) in request.boxes.iter().zip(failures) {
            let page = (target_box.first / target_box.block.voxels()) as u32;
            // The host never sees these voxels.
            self.cache.table.note_nan(page, request.volume.info().data_type.is_float());
            if let Some(error) = failure {
                self.cache.table.fail(page, error);
            }
        }
    }

    fn check(&self, Admitted { part, pages, .. }: &Admitted) -> Result<(), SamplingError> {
        let Some(first) = pages.iter().find_map(|&page| self.cache.table.failure(page)) else {
            return Ok(());
        };
        let failure = |&(crop, brick): &(u32, u32)| {
            Some((crop as usize, self.cache.table.failure(pages[brick as usize])?.clone()))
        };
        let crops: BTreeMap<_, _> = part.readers.iter().filter_map(failure).collect();
        // A failed upload or a missing kernel is the device's fault, and no reason to skip a sample.
        Err(match first {
            Error::Io(error) if error.kind() != ErrorKind::Unsupported && !crops.is_empty() => {
                SamplingError::Crops(crops)
            }
            _ => SamplingError::Whole(first.clone()),
        })
    }

    fn serve(
        &mut self,
        admitted: &mut Admitted,
        output: &PlannedImage,
        image: Result<Image, SamplingError>,
    ) -> Result<Image, SamplingError> {
        for _ in 0..admitted.uploads {
            self.uploads.finish(&mut self.cache);
        }
        self.cache.pool.commit();
        admitted.decodes.iter().for_each(|request| self.decode_bricks(request));
        let mut image = image?;
        self.check(admitted)?;
        let Admitted { part: Part { lattices, rays, routes, .. }, pages, .. } = admitted;
        image.has_missing |= pages.iter().any(|&page| self.cache.table.has_nan(page));
        self.statistics.launches += (lattices.len() + rays.len() + routes.len()) as u64;
        for tiles in lattices.values() {
            sample::sample(&self.cache.pool, tiles, pages, &mut image.array)
                .map_err(Error::from)?;
        }
        for (_, tiles) in rays.drain() {
            sample::sample_rays(&self.cache.pool, tiles, pages, &mut image.array)
                .map_err(Error::from)?;
        }
        for (&(number, _), tiles) in &*routes {
            let Routes { route, fold, .. } = &output.routes[number];
            let way = (route, fold.fields.get(&self.stream.client)?, fold.resampling);
            sample::sample_routes(&self.cache.pool, tiles, way, pages, &mut image.array)
                .map_err(Error::from)?;
        }
        Ok(image)
    }
}

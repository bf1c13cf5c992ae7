//! From [`Crop`]s to an [`Image`], through a cache of bricks on the device.
//!
//! A [`Sampler`] serves one request at a time. A loader looks ahead instead: it makes each
//! request's [`ReadPlan`] on any thread, and feeds the plans to a [`Queue`].

mod blank_bricks;
mod brick;
mod brick_cache;
mod brick_map;
mod decode;
mod error;
mod forecast;
mod page_table;
mod plan;
mod queue;
mod ring;
mod statistics;
mod surface_holes;
mod upload;
mod whole_chunks;

pub use error::SamplingError;
pub use forecast::Forecast;
use itertools::izip;
pub(crate) use plan::{Fields, Fold, describe_output};
pub use plan::{Planner, ReadPlan};
pub use queue::Queue;
pub use statistics::SamplerStatistics;
use voxfeed_io::{Block, Reader, Volume};

pub use crate::crop::Values;
use crate::{Crop, Device, Image, Interpolation, Result};

/// The size of a sampler's brick cache, unless it is given one.
const DEFAULT_CACHE_BYTES: usize = 1 << 30;

/// Samples crops on demand. A sampler stays on the thread that made it, which owns its device
/// stream.
///
/// ```
/// # mod voxfeed { pub use {voxfeed_io::Volume, voxfeed_ops::{*, sampler::*}}; }
/// use voxfeed::{Crop, Device, Sampler, Values, Volume};
///
/// let volume = Volume::from_vec(&[2, 2], vec![0u8, 10, 20, 30])?;
/// let middle = Crop::oriented(&volume, [0.5, 0.5], [[1.0, 0.0], [0.0, 1.0]], [1, 1]);
/// let image = Sampler::new(&Device::best()?)?.sample(&[middle], Values::Float)?;
/// assert_eq!(image.to_vec::<f32>()?, [15.0]);
/// # Ok::<(), voxfeed_ops::Error>(())
/// ```
pub struct Sampler(Queue);

impl Sampler {
    /// A sampler with a brick cache of 1 GiB.
    ///
    /// # Errors
    ///
    /// If the device has no room for the cache.
    pub fn new(device: &Device) -> Result<Self> {
        Self::with_cache(device, DEFAULT_CACHE_BYTES)
    }

    /// A sampler whose brick cache takes `bytes` of the device's memory: at least 512 KiB.
    ///
    /// # Errors
    ///
    /// If `bytes` is too few, or more than the device has room for.
    pub fn with_cache(device: &Device, bytes: usize) -> Result<Self> {
        Self::with_reader(device, bytes, Reader::builder().build()?)
    }

    /// A sampler whose brick cache takes `bytes` of the device's memory, and that uses the workers
    /// and the host's cache of `reader`.
    ///
    /// # Errors
    ///
    /// If `bytes` is less than 512 KiB, or more than the device has room for.
    pub fn with_reader(device: &Device, bytes: usize, reader: Reader) -> Result<Self> {
        Queue::new(device, reader, bytes).map(Self)
    }

    /// Samples `crops` into one batch, and waits for it. They may be of any kinds and volumes, but
    /// must agree in shape and channels.
    ///
    /// # Errors
    ///
    /// If the crops disagree or are past a limit, a chunk cannot be read, or the device fails or
    /// has no room.
    pub fn sample(&mut self, crops: &[Crop], values: Values) -> Result<Image> {
        Ok(self.sample_batches([crops], values)?.remove(0))
    }

    /// Samples crops of any shapes, each into an image of its own. Their bricks load together.
    ///
    /// # Errors
    ///
    /// If a crop is invalid or past a limit, a chunk cannot be read, or the device fails or has no
    /// room.
    pub fn sample_each(&mut self, crops: &[Crop], values: Values) -> Result<Vec<Image>> {
        self.sample_batches(crops.chunks(1), values)
    }

    fn sample_batches<'a>(
        &mut self,
        batches: impl IntoIterator<Item = &'a [Crop]>,
        values: Values,
    ) -> Result<Vec<Image>> {
        let batches = Vec::from_iter(batches);
        let plan = |crops: &&[Crop]| self.0.planner().plan(crops, values);
        let plans = batches.iter().map(plan).collect::<Result<Vec<_>>>()?;
        let have_holes = Vec::from_iter(plans.iter().map(|plan| plan.output.has_holes));
        plans.into_iter().for_each(|plan| self.0.push(plan));
        // Every plan is popped, also after a failure, so that the next request finds its own.
        let images: Vec<_> = std::iter::from_fn(|| self.0.pop()).collect();
        let finish = |(image, crops, has_holes): (Result<Image, SamplingError>, _, bool)| {
            let image = if has_holes { surface_holes::fill(image?, crops)? } else { image? };
            image.wait().map(|()| image)
        };
        izip!(images, batches, have_holes).map(finish).collect()
    }

    /// Reads the box of `shape` voxels at `origin`, with all channels and in the stored type, as a
    /// batch of one.
    ///
    /// A volume that [decodes on the device](voxfeed_io::Decode) goes straight into the image,
    /// and leaves the cache as it is.
    ///
    /// # Errors
    ///
    /// If the box has other axes than the volume or is past a limit, a chunk cannot be read, or the
    /// device fails or has no room.
    pub fn read<const D: usize>(
        &mut self,
        volume: &Volume,
        origin: [i64; D],
        shape: [usize; D],
    ) -> Result<Image> {
        let crops = [Crop::aligned(volume, origin, shape)];
        let spec = describe_output(&crops, Values::Stored)?;
        if !decode::policy::decodes_box(volume, spec.bytes(), self.0.is_on_gpu()) {
            return self.sample(&crops, Values::Stored);
        }
        // Refuses the boxes that sampling would.
        crops[0].lattice(Interpolation::Nearest)?;
        let [_, lengths @ ..] = spec.axes;
        let mut block = Block::new([0; 4], lengths);
        block.origin[4 - D..].copy_from_slice(&origin);
        let mut image = self.0.decode(volume, block, spec)?;
        image.metadata = [crops[0].metadata(Values::Stored)].into_iter().collect();
        image.wait()?;
        Ok(image)
    }

    /// Empties the brick cache.
    ///
    /// # Errors
    ///
    /// If the device has failed.
    pub fn clear_cache(&mut self) -> Result<()> {
        self.0.clear()
    }

    /// The sampler's cache hits, launches and fetched bytes so far.
    pub fn statistics(&self) -> SamplerStatistics {
        self.0.statistics()
    }
}

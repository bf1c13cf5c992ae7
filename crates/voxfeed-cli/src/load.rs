//! Brings an array, or its middle, onto the device.

use anyhow::{Result, ensure};
use voxfeed_io::{Block, Volume};
use voxfeed_ops::{
    Crop, Device, Image, Interpolation,
    sampler::{Sampler, Values},
};

const DEVICE_CACHE_BYTES: usize = 128 << 20;
const MAX_VOXELS: usize = 1 << 31;

/// Brings the voxels that a threshold is to judge: in their own type, unless they must be scaled.
pub fn load_for_threshold(volume: &Volume, device: Option<Device>) -> Result<Image> {
    match volume.info().scaling {
        Some(_) => load_whole(volume, Values::Float, device),
        None => load_whole(volume.with_mask_as_nodata(), Values::Stored, device),
    }
}

pub fn load_whole(volume: &Volume, values: Values, device: Option<Device>) -> Result<Image> {
    let (location, shape @ [_, lengths @ ..]) = (&volume.info().location, volume.info().shape);
    ensure!(
        volume.info().bounds().voxels() <= MAX_VOXELS,
        "{location}: {shape:?} is past the limit of 2^31 voxels for work on a whole array; \
         take a coarser --level, or a box by `voxfeed read`"
    );
    load_middle(volume, lengths, 1, values, device)
}

/// A batch of `copies` of the box of ZYX `lengths` in the middle of `volume`.
pub fn load_middle(
    volume: &Volume,
    lengths: [usize; 3],
    copies: usize,
    values: Values,
    device: Option<Device>,
) -> Result<Image> {
    let [z, y, x] =
        [0, 1, 2].map(|axis| (volume.info().shape[1 + axis] - lengths[axis]) as i64 / 2);
    let [depth, height, width] = lengths;
    let crop = Crop::of_block(volume, Block::new([0, z, y, x], [1, depth, height, width]));
    let crops = vec![crop.interpolation(Interpolation::Nearest); copies];
    let device = device.map_or_else(Device::best, Ok)?;
    Ok(Sampler::with_cache(&device, DEVICE_CACHE_BYTES)?.sample(&crops, values)?)
}

//! Brings an array, or its middle, onto the device.

use anyhow::{Result, ensure};
use voxfeed_io::Volume;
use voxfeed_ops::{
    Crop, Device, Image, Interpolation,
    pipeline::Plan,
    sampler::{Sampler, Values},
};

const DEVICE_CACHE_BYTES: usize = 128 << 20;
const MAX_VOXELS: usize = 1 << 31;

/// How to sample an image that `plan` will transform.
pub fn image_values(volume: &Volume, plan: &Plan) -> Values {
    if volume.info().data_type.is_wider_than_f32() && plan.wants_detail() {
        Values::Wide
    } else {
        Values::Float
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
    let crop = match volume.info().axes.spatial_rank() {
        2 => Crop::aligned(volume, [y, x], [lengths[1], lengths[2]]),
        _ => Crop::aligned(volume, [z, y, x], lengths),
    };
    let crops = vec![crop.interpolation(Interpolation::Nearest); copies];
    let device = device.map_or_else(Device::best, Ok)?;
    Ok(Sampler::with_cache(&device, DEVICE_CACHE_BYTES)?.sample(&crops, values)?)
}

//! A plan on an array that is on the device as a whole.

use std::{path::Path, sync::Arc};

use voxfeed_io::{
    Block, OutputArray, Volume, Writer,
    tiled::{Completion, Draft, Job, Layout, is_url},
};
use voxfeed_kernels::tiles::cut_box;
use voxfeed_ops::{
    Arrays, Crop, Device, Image, Interpolation,
    pipeline::{Launch, Plan},
    sampler::{Sampler, Values},
};

use super::Source;
use crate::{
    Error, Result,
    tiling::{
        PIECE_BYTES,
        delivery::Delivery,
        destination::{Access, Output},
        monitor::Monitor,
    },
};

const INPUT: &str = "image";
const CACHE_BYTES: usize = 128 << 20;
/// The result is written in slabs of about this size, between which the run can stop.
const SLAB_BYTES: usize = 64 << 20;
/// A slab is whole chunks of a Zarr array: so many slices, or in 2D so many rows.
const SLAB_STEPS: [usize; 2] = [512, 64];

pub(super) fn write(
    path: &Path,
    (plan, source): (&Plan, &Source),
    device: &Device,
    access: &Access,
    monitor: &mut Monitor,
    explain: &mut dyn FnMut(&Launch),
) -> Result<Completion> {
    let (volume, on, (role, values)) =
        (source.volume.clone(), device.clone(), source.sampling(plan));
    let image = monitor.run(move |_| load(&volume, values, &on))?;
    let program = match source.result {
        Some(_) => plan.compile(&Arrays::default().with(INPUT, role, image.clone()))?,
        None => plan.compile_for(&image, role)?,
    };
    program.launches().iter().for_each(explain);
    monitor.status.advance(0.3);

    let (name, sampled) = (source.result.clone().unwrap_or(INPUT.into()), image.data_type());
    let (role, result) = monitor.run(move |_| {
        let results = program.run([image])?;
        let names = Vec::from_iter(results.iter().map(|(name, ..)| name.to_owned()));
        let result = results
            .into_iter()
            .find(|(own, ..)| *own == name)
            .map(|(_, role, image)| (role, image));
        result.ok_or_else(|| {
            Error::Invalid(format!("the recipe gives no array `{name}`, only {names:?}"))
        })
    })?;
    monitor.status.advance(0.6);

    let [_, shape @ ..] = result.array().shape();
    let array = source.output(role, shape, result.data_type(), sampled);
    let array =
        result.placement().into_iter().fold(array, |array, frame| array.placed(Some(frame)));
    match is_url(path) {
        true => write_shards(path, array, &result, (device, access), monitor),
        false => write_slabs(path, array, result, monitor),
    }
}

fn load(volume: &Volume, values: Values, device: &Device) -> Result<Image> {
    let crop = Crop::of_block(volume, volume.info().bounds()).interpolation(Interpolation::Nearest);
    Ok(Sampler::with_cache(device, CACHE_BYTES)?.sample(&[crop], values)?.track_placement())
}

fn write_slabs(
    path: &Path,
    array: OutputArray,
    result: Image,
    monitor: &mut Monitor,
) -> Result<Completion> {
    let (bounds, size, rank) =
        (Block::new([0; 4], array.shape()), array.data_type().size(), result.spatial_rank());
    let mut writer = Writer::of_array(path, array)?;
    let voxels = monitor.run(move |_| Ok(result.into_bytes()?))?;
    let (mut slab, axis) = (bounds.shape, 4 - rank);
    slab[..axis].fill(1);
    slab[axis] = (SLAB_BYTES / size / bounds.strides()[axis].max(1))
        .max(1)
        .next_multiple_of(SLAB_STEPS[rank - 2]);
    let mut done = 0;
    for slab in bounds.split(slab) {
        writer.write(slab, &voxels[done..][..slab.voxels() * size])?;
        done += slab.voxels() * size;
        monitor.status.advance(0.6 + 0.4 * done as f64 / voxels.len() as f64);
        monitor.check()?;
    }
    writer.finish_unless(|| monitor.report())?;
    Ok(Completion::Whole)
}

/// The result is at hand, so this process writes all of it, and takes up no earlier draft.
fn write_shards(
    path: &Path,
    array: OutputArray,
    result: &Image,
    (device, access): (&Device, &Access),
    monitor: &mut Monitor,
) -> Result<Completion> {
    let (bounds, voxel_bytes) =
        (Block::new([0; 4], array.shape()), array.shape()[0] * array.data_type().size());
    let (path, layout) =
        (path.to_owned(), Layout::new(array, PIECE_BYTES / voxel_bytes.max(1), None)?);
    let job =
        Job { key: rand::random(), world: 1, remote: access.remote.clone(), ..Job::default() };
    let output = Output::zarr(monitor.run(move |_| Ok(Draft::open(path, layout, &job)?))?);
    let delivery = Delivery::start(&Arc::clone(&output.0))?;
    for piece @ Block { origin: [_, origin @ ..], shape: [_, lengths @ ..], .. } in
        bounds.split(output.layout().shard_shape())
    {
        let voxels = cut_box(result.array(), origin.map(|at| at as usize), lengths)
            .map_err(voxfeed_ops::Error::from)?;
        delivery.send(piece, Some(voxels), || monitor.check())?;
    }
    delivery.finish(|| monitor.check())?;
    output.finish(device, monitor)
}

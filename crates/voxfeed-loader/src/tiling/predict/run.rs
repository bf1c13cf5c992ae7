//! The model's thread in a prediction.

use std::{array::from_fn, path::Path, sync::Arc};

use voxfeed_io::tiled::Layout;
use voxfeed_ops::{Device, Image};

use super::{
    batches::{Batches, Stage},
    blend::Blend,
    model_sample::ModelSample,
    settings::{Settings, sums_bytes},
    survey::Survey,
    sweep::{Sweep, column_within},
};
use crate::{
    BoxError, Error, Result,
    datasets::Case,
    error::ensure,
    tiling::{
        PIECE_BYTES,
        cover::{Cover, TileAxis},
        delivery::Delivery,
        destination::Output,
        inputs::Inputs,
        memory_of,
        monitor::Monitor,
        open_pieces::OpenPieces,
    },
};

/// The least weight of a voxel in a tile, where the centre has 1. It is MONAI's.
const LEAST_WEIGHT: f32 = 1e-3;

/// Writes this process's share of the output.
pub(super) fn write<B: Send + 'static>(
    settings: &Settings,
    path: &Path,
    device: &Device,
    stage: Arc<Stage<B>>,
    mut model: impl FnMut(B) -> Result<Image, BoxError>,
    monitor: &mut Monitor,
) -> Result<Output> {
    let (case, (tile, overlap)) = (&settings.case, settings.check(path)?);
    let tiles = tile_axes(case, tile, overlap)
        .iter()
        .map(|axis| axis.starts.len())
        .fold(1, usize::saturating_mul);
    let steps = (&settings.pipeline, &settings.mirrors[..]);
    let batches =
        Arc::new(Batches::new(case, (tile, settings.batch_size.min(tiles)), steps, device, stage)?);
    let mut infer = |batch| model(batch).map_err(Error::Model);

    let (own, trial) = (Arc::clone(&batches), [(0, middle_tile(case, tile))]);
    let volumes = Vec::from_iter(case.volumes().cloned());
    let inputs = monitor.start(move |_| Inputs::of(&volumes))?;
    let coming = monitor.run(move |_| Ok(own.prepare(&trial, 0)?()))?;
    let first = infer(monitor.wait_for(&coming)?)?;
    let [_, channels, output_tile @ ..] =
        check_outputs(&first, batches.size, settings, tile, overlap)?;
    let (sample, inputs) = (ModelSample::of(first.array())?, monitor.wait_for(&inputs)?);
    // A few pieces are open at a time.
    let piece_bytes =
        settings.blend_bytes.map_or(PIECE_BYTES, |budget| PIECE_BYTES.min(budget / 8));
    let layout = settings.layout(channels, piece_bytes)?;
    let output = settings.open(path, layout, (channels, sample), &inputs, monitor)?;

    let stored = case.as_stored();
    let cover_of = |layout: &Layout| {
        let (tiles, to_grid) =
            (tile_axes(case, output_tile, overlap), stored.frame().relative_to(case.frame()));
        Cover::new(tiles, to_grid, layout.array().shape(), layout.shard_shape())
    };
    let (cover, order) =
        (Arc::new(cover_of(output.layout())), cover_of(&settings.layout(channels, PIECE_BYTES)?));
    let share_of_budget = if device.cuda_index().is_some() { 2 } else { 1 };
    let budget = settings.blend_bytes.unwrap_or(memory_of(device).1 / share_of_budget);
    let mut blend = Blend {
        shape: first.shape(),
        mirrors: batches.mirrors.len(),
        activation: settings.values.of(channels).0,
        pieces: OpenPieces::new(Arc::clone(&cover), LEAST_WEIGHT),
        delivery: Delivery::start(&output.0)?,
    };
    let sweep = Sweep {
        column: column_within([&cover, &order], case.rank(), sums_bytes(channels), budget),
        margin: from_fn(|axis| (tile[axis] - output_tile[axis]) as i64 / 2),
        survey: Survey { stored, mask: settings.mask.clone() },
        destination: Arc::clone(&output.0),
        batches: Arc::clone(&batches),
        cover,
        order,
    };
    drop(first);
    // Without mirrors, each batch is two kinds of work.
    let (sender, work) = crossbeam_channel::bounded(2 * batches.ahead());
    let swept = monitor.start(move |status| sweep.run(sender, status))?;
    blend.follow(&work, &mut infer, monitor)?;
    monitor.wait_for(&swept)?;
    // The last pieces are being written meanwhile.
    drop(batches);
    monitor.run(move |_| inputs.check_unchanged())?;
    blend.delivery.finish(|| monitor.check())?;
    Ok(output)
}

/// The last tile of an axis moves back to end at the edge, and a tile that is too long is centred.
fn tile_axes(case: &Case, tile: [usize; 3], overlap: [usize; 3]) -> [TileAxis; 3] {
    from_fn(|axis| {
        let (len, side) = (case.block(1).shape[1 + axis], tile[axis]);
        let (last, stride) = (len as i64 - side as i64, side - overlap[axis]);
        let starts = (0..last).step_by(stride).chain([if last < 0 { last / 2 } else { last }]);
        TileAxis { starts: starts.collect(), side, len }
    })
}

/// Where the tile in the case's middle starts.
fn middle_tile(case: &Case, tile: [usize; 3]) -> [i64; 3] {
    from_fn(|axis| case.block(1).shape[1 + axis].saturating_sub(tile[axis]) as i64 / 2)
}

/// The shape of a model's `outputs` as `[N, C, Z, Y, X]`, if they suit a batch of `size` tiles.
fn check_outputs(
    outputs: &Image,
    size: usize,
    settings: &Settings,
    tile: [usize; 3],
    overlap: [usize; 3],
) -> Result<[usize; 5]> {
    let (found, shape @ [samples, channels, sides @ ..]) =
        (outputs.shape(), outputs.array().shape());
    let is_centred =
        |axis: usize| sides[axis] <= tile[axis] && (tile[axis] - sides[axis]).is_multiple_of(2);
    ensure(
        samples == size
            && channels > 0
            && outputs.spatial_rank() == settings.tile.len()
            && (0..3).all(is_centred),
        || {
            format!(
                "the model gave {found:?} for {size} tiles of {:?}; it must give each tile's channels, over all of \
             the tile or with equally many voxels less on both sides",
                settings.tile
            )
        },
    )?;
    ensure((0..3).all(|axis| overlap[axis] < sides[axis]), || {
        format!(
            "the overlap {:?} must be smaller than the model's outputs of {:?}",
            settings.overlap,
            &found[2..]
        )
    })?;
    Ok(shape)
}

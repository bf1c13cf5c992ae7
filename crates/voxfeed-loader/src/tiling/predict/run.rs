//! The model's thread in a prediction.

use std::{array::from_fn, path::Path, sync::Arc};

use crossbeam_channel::Receiver;
use voxfeed_io::{
    OutputArray, Writer,
    tiled::{Draft, Layout},
};
use voxfeed_kernels::{
    DeviceArray,
    blend::{Activation, MirrorMean, blank_unless},
};
use voxfeed_ops::{Device, Image, Seed, pipeline::Axis};

use super::{
    Predicted, Settings,
    batches::{Batches, Stage},
    model_sample::ModelSample,
    survey::Survey,
    sweep::{Sweep, Work, column_within},
};
use crate::{
    BoxError, Error, Fingerprint, Result,
    datasets::Case,
    error::{ensure, ensure_count},
    tiling::{
        PIECE_BYTES,
        cover::{Cover, TileAxis},
        delivery::Delivery,
        destination::{Output, is_zarr},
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

/// The bytes of one voxel's sums and weight.
fn sums_bytes(channels: usize) -> usize {
    (channels + 1) * size_of::<f32>()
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

impl Settings {
    /// Refuses all that can be known to be wrong without the model. Gives the ZYX tile and overlap.
    fn check(&self, path: &Path) -> Result<([usize; 3], [usize; 3])> {
        let Self { case, tile, overlap, batch_size, .. } = self;
        let zyx = (
            Case::common_crop_shape(std::slice::from_ref(case), tile)?,
            case.with_z("an overlap", overlap, 0)?,
        );
        ensure((0..3).all(|axis| zyx.1[axis] < zyx.0[axis]), || {
            format!("the overlap {overlap:?} must be smaller than the tiles of {tile:?}")
        })?;
        ensure_count(*batch_size, 1 << 16, || {
            format!("batch_size: {batch_size} is not between 1 and 65536")
        })?;
        ensure(case.rank() == 3 || !self.mirrors.contains(&Axis::Z), || {
            "a 2D case cannot be mirrored along z".into()
        })?;
        ensure(is_zarr(path)? || self.levels.is_none_or(|levels| levels == 1), || {
            format!("{}: only .zarr can have several levels", path.display())
        })?;
        self.mask.iter().try_for_each(|mask| case.mask_in(mask, case.block(1)).map(drop))?;
        self.pipeline.plan(&[Seed::new(0)])?.check_keeps_place(tile)?;
        case.volumes().try_for_each(|input| Writer::check_apart(path, input))?;
        Ok(zyx)
    }

    /// The output for a model of so many `channels`, in pieces whose sums take at most `piece_bytes`.
    fn layout(&self, channels: usize, piece_bytes: usize) -> Result<Layout> {
        let (stored, (_, results, data_type)) = (self.case.as_stored(), self.values.of(channels));
        let (source, region) =
            (stored.volumes().next().expect("a case has a volume"), stored.block(results));
        let array = match self.values {
            Predicted::Argmax => OutputArray::of_ids(source, region, data_type),
            _ => OutputArray::predicted(source, region, data_type).with_gaps(),
        };
        let grid_voxels = self.case.block(1).voxels().div_ceil(stored.block(1).voxels().max(1));
        Ok(Layout::new(array, piece_bytes / sums_bytes(channels) / grid_voxels, None)?)
    }

    /// Starts the output for a model of so many `channels`, or takes up its draft.
    fn open(
        &self,
        path: &Path,
        layout: Layout,
        (channels, sample): (usize, ModelSample),
        inputs: &Inputs,
        monitor: &mut Monitor,
    ) -> Result<Output> {
        if !is_zarr(path)? {
            return Output::file(path, layout);
        }
        let (path, layout, settings) =
            (path.to_owned(), layout.with_pyramid(self.levels)?, self.clone());
        let inputs = inputs.clone();
        let open = move |_: &_| {
            let job = settings.access.job(inputs.job_key(&settings.describe(channels))?)?;
            match settings.model_id {
                Some(_) => Ok(Draft::open(path, layout, &job)?),
                None => sample.open_draft(&path, &layout, job),
            }
        };
        monitor.run(open).map(Output::zarr)
    }

    /// All settings that decide the output of a model of so many `channels`.
    fn describe(&self, channels: usize) -> String {
        let (mut case, Self { tile, overlap, values, mirrors, mask, model_id, .. }) =
            (Fingerprint::new(), self);
        self.case.fingerprint(&mut case);
        let decisive = (case.settings(), channels, tile, overlap, values, mirrors, mask, model_id);
        format!("predict {decisive:?} {}", self.pipeline.to_toml())
    }
}

/// Turns the model's outputs into pieces.
struct Blend {
    /// The shape of the model's outputs for each batch.
    shape: Vec<usize>,
    mirrors: usize,
    activation: Activation,
    pieces: OpenPieces,
    delivery: Delivery,
}

impl Blend {
    /// Does all `work`, until its sender has gone.
    fn follow<B>(
        &mut self,
        work: &Receiver<Work<B>>,
        infer: &mut impl FnMut(B) -> Result<Image>,
        monitor: &mut Monitor,
    ) -> Result<()> {
        let (mut latest, mut mean): (Option<DeviceArray>, Option<MirrorMean>) = (None, None);
        while let Some(work) = monitor.receive(work)? {
            match work {
                Work::Infer(coming, flipped) => {
                    let outputs = infer(monitor.wait_for(&coming)?)?;
                    let (found, expected) = (outputs.shape(), &self.shape);
                    ensure(found == *expected, || {
                        format!("the model gave {found:?}, but {expected:?} for its first batch")
                    })?;
                    match self.mirrors {
                        1 => latest = Some(outputs.into_array()),
                        count => mean = Some(mirrored(mean, outputs.array(), flipped, count)?),
                    }
                }
                Work::Add(tiles, done) => {
                    let outputs = latest
                        .take()
                        .or(mean.take().map(MirrorMean::finish))
                        .expect("a batch comes before its tiles");
                    for (sample, (tile, pieces)) in tiles.into_iter().enumerate() {
                        pieces.into_iter().try_for_each(|piece| {
                            self.pieces.add((&outputs, sample), tile, piece)
                        })?;
                    }
                    monitor.status.advance(done);
                }
                Work::Close(piece, guides, done) => {
                    let voxels = self.pieces.close(piece, self.activation)?;
                    if let Some((voxels, (coming, are_masks))) = voxels.as_ref().zip(guides) {
                        for (guide, is_mask) in monitor.wait_for(&coming)?.iter().zip(are_masks) {
                            blank_unless(voxels, guide.array(), is_mask)
                                .map_err(voxfeed_ops::Error::from)?;
                        }
                    }
                    self.delivery
                        .send(self.pieces.cover.block_of(piece), voxels, || monitor.check())?;
                    monitor.status.advance(done);
                }
            }
        }
        Ok(())
    }
}

/// The `mean` over `count` mirrors, with one more batch of `outputs`.
fn mirrored(
    mean: Option<MirrorMean>,
    outputs: &DeviceArray,
    flipped: [bool; 3],
    count: usize,
) -> voxfeed_ops::Result<MirrorMean> {
    let mut mean =
        mean.map_or_else(|| MirrorMean::new(outputs.client(), outputs.shape(), count), Ok)?;
    mean.add(outputs, flipped)?;
    Ok(mean)
}

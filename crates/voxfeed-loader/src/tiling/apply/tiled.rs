//! A plan on an array that goes by tiles.

use std::{array::from_fn, path::Path, sync::Arc};

use voxfeed_io::{
    Block, Reader,
    tiled::{Draft, Layout},
};
use voxfeed_kernels::{
    DeviceArray,
    tiles::{copy_box, cut_box},
};
use voxfeed_ops::{
    Device,
    loading::{TileRunner, TiledProgram},
    pipeline::{Launch, Plan},
};

use super::{Source, tile_shape};
use crate::{
    Options, Result,
    tiling::{
        PIECE_BYTES,
        delivery::Delivery,
        destination::{Access, Destination, Output, is_zarr},
        inputs::Inputs,
        memory_of,
        monitor::{Monitor, Status},
    },
};

/// The draft's note of the statistics that have been found.
const FINDINGS: &str = "statistics";
/// Each cache holds what a tile and the next read, within these bounds.
const LEAST_CACHE_BYTES: usize = 32 << 20;
const MOST_CACHE_BYTES: usize = 2 << 30;
const BRICK_SIDE: usize = 32;

pub(super) struct Run {
    program: TiledProgram,
    layout: Layout,
    tile: [usize; 3],
    /// The budgets for bricks on the device, and for chunks on the host.
    cache_bytes: [usize; 2],
    device: Device,
}

impl Run {
    pub fn new(
        program: TiledProgram,
        source: &Source,
        tile: Option<[usize; 3]>,
        device: &Device,
    ) -> Result<Self> {
        let ((role, result), info) = (program.result(), source.volume.info());
        let ([depth, height, width], channels) = (result.lengths(), result.channels());
        let array = source.output(
            role,
            [channels, depth, height, width],
            result.data_type(),
            program.input().data_type(),
        );
        let layout =
            Layout::new(array, PIECE_BYTES / (channels * result.data_type().size()).max(1), tile)?;
        let [_, shard @ ..] = layout.shard_shape();
        let tile = tile_shape::choose(&program, shard, tile, device)?;
        let read = program.cost_of(tile, memory_of(device).0).map_or(tile, |(lengths, _)| lengths);
        let (voxel_bytes, [_, chunk @ ..]) =
            (info.shape[0] * info.data_type.size(), info.chunk_shape);
        // Bricks and chunks reach past a tile on all sides.
        let stored = |unit: [usize; 3]| {
            let side = |axis: usize| (read[axis] + unit[axis]).min(info.shape[1 + axis]);
            (0..3)
                .map(side)
                .fold(2 * voxel_bytes, usize::saturating_mul)
                .clamp(LEAST_CACHE_BYTES, MOST_CACHE_BYTES)
        };
        let cache_bytes = [stored([BRICK_SIDE; 3]).min(memory_of(device).1 / 4), stored(chunk)];
        Ok(Self { program, layout, tile, cache_bytes, device: device.clone() })
    }

    pub fn launches(&self) -> Vec<Launch> {
        self.program.launches()
    }

    /// Writes this process's share of the output.
    pub fn write(
        self: &Arc<Self>,
        path: &Path,
        (plan, Source { volume, is_labels, result }): (&Plan, &Source),
        access: &Access,
        monitor: &mut Monitor,
    ) -> Result<Output> {
        let (layout, volume) = (self.layout.clone(), volume.clone());
        let inputs = monitor.run(move |_| Inputs::of([&volume]))?;
        let output = if is_zarr(path)? {
            let settings = format!("apply {is_labels} {result:?} {}", plan.to_toml());
            let (path, inputs, access) = (path.to_owned(), inputs.clone(), access.clone());
            Output::zarr(monitor.run(move |_| {
                Ok(Draft::open(path, layout, &access.job(inputs.job_key(&settings)?)?)?)
            })?)
        } else {
            Output::file(path, layout)?
        };
        if output.pending() > 0 {
            let (own, destination) = (Arc::clone(self), Arc::clone(&output.0));
            monitor.run(move |status| {
                own.work(&destination, status).and_then(|()| inputs.check_unchanged())
            })?;
        }
        Ok(output)
    }

    fn work(&self, destination: &Arc<Destination>, status: &Status) -> Result<()> {
        let ([brick_bytes, chunk_bytes], workers) =
            (self.cache_bytes, Options::default().workers(self.device.cuda_index().is_some()));
        let reader = Reader::builder().workers(workers).cache_bytes(chunk_bytes).build()?;
        let check = || Ok(status.check()?);
        let mut runner = TileRunner::new(&self.program, &self.device, reader, brick_bytes, &check)?;
        let mut shares = self.program.shares_of_work();
        let last_share = shares.pop().unwrap_or(1.0);
        self.measure(&mut runner, &shares, destination, status)?;

        let (delivery, all, mut done) =
            (Delivery::start(destination)?, destination.pending() as f64, 0.0);
        // The piece whose tiles are being joined, if tiles are smaller than pieces.
        let mut joined: Option<DeviceArray> = None;
        runner.run(self.tiles(destination), |tile, voxels| -> Result<()> {
            for piece in self.layout.shards_in(tile).filter(|&piece| destination.is_pending(piece))
            {
                let shared = piece.intersect(&tile).expect("the piece is one of the tile's");
                let whole = join(&mut joined, (tile, &voxels), piece, shared)
                    .map_err(voxfeed_ops::Error::from)?;
                whole.map_or(Ok(()), |voxels| {
                    delivery.send(piece, Some(voxels), || Ok(status.check()?))
                })?;
                done += shared.voxels() as f64 / piece.voxels() as f64;
                status.advance(1.0 - last_share * (1.0 - done / all));
            }
            Ok(())
        })?;
        delivery.finish(|| Ok(status.check()?))
    }

    /// Runs the passes, which have these `shares` of the work. A draft keeps what they find.
    fn measure(
        &self,
        runner: &mut TileRunner,
        shares: &[f64],
        destination: &Destination,
        status: &Status,
    ) -> Result<()> {
        let draft = if let Destination::Zarr(draft) = destination { Some(draft) } else { None };
        let noted = draft.map(|draft| draft.note(FINDINGS)).transpose()?.flatten();
        runner.set_findings(
            noted.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default(),
        );
        runner.prepare(self.tile)?;
        for (pass, share) in shares.iter().enumerate() {
            let (before, known) = (shares[..pass].iter().sum::<f64>(), runner.findings().len());
            runner.measure(pass, self.tile, |done| status.advance(before + done * share))?;
            if let Some(draft) = draft.filter(|_| runner.findings().len() > known) {
                draft.set_note(
                    FINDINGS,
                    serde_json::to_vec(runner.findings()).expect("numbers can be written"),
                )?;
            }
        }
        Ok(())
    }

    /// The tiles that make the pending pieces. Those of one piece follow each other.
    fn tiles(&self, destination: &Destination) -> impl Iterator<Item = Block> {
        let ([channels, piece @ ..], [z, y, x]) = (self.layout.shard_shape(), self.tile);
        let [depth, height, width] = from_fn(|axis| piece[axis].max(self.tile[axis]));
        let groups =
            Block::new([0; 4], self.layout.array().shape()).split([channels, depth, height, width]);
        groups.flat_map(move |group| {
            let pending =
                self.layout.shards_in(group).filter(|&piece| destination.is_pending(piece));
            let pending: Vec<_> = match (0..3)
                .all(|axis| self.tile[axis] >= piece[axis].min(group.shape[1 + axis]))
            {
                true => pending.reduce(Block::hull).into_iter().collect(),
                false => pending.collect(),
            };
            pending.into_iter().flat_map(move |block| block.split([channels, z, y, x]))
        })
    }
}

/// Takes the box that a tile has `shared` with `piece` out of the tile's voxels. Gives the piece once it
/// is whole, and until then keeps it in `joined`.
fn join(
    joined: &mut Option<DeviceArray>,
    (tile, voxels): (Block, &DeviceArray),
    piece: Block,
    shared: Block,
) -> voxfeed_kernels::Result<Option<DeviceArray>> {
    let start_in =
        |block: Block| from_fn(|axis| (shared.origin[1 + axis] - block.origin[1 + axis]) as usize);
    let ([channels, depth, height, width], [_, lengths @ ..]) = (piece.shape, shared.shape);
    if shared == piece {
        return cut_box(voxels, start_in(tile), lengths).map(Some);
    }
    let empty = || {
        DeviceArray::empty(voxels.client(), voxels.element(), [1, channels, depth, height, width])
    };
    let (whole, start) = (joined.take().map_or_else(empty, Ok)?, start_in(piece));
    copy_box((voxels, start_in(tile)), (&whole, start), lengths)?;
    if (0..3).all(|axis| start[axis] + lengths[axis] == piece.shape[1 + axis]) {
        return Ok(Some(whole));
    }
    *joined = Some(whole);
    Ok(None)
}

//! Geometry as part of a read, so that what lies around a crop is the volume itself, up to its
//! edge.
//!
//! A sample that meets no border and has no displacement is simply a crop in another frame. The
//! others follow their stages on the device.

use std::{
    array::from_fn,
    fmt,
    sync::{Arc, OnceLock},
};

use cubecl::prelude::Client;
use voxfeed_io::Block;
use voxfeed_kernels::{
    DeviceArray, Table,
    sample::{BrickRange, BrickShape, RouteTile},
    warp::{AffineMap, Reach, Resampling, Route, Stage},
};

use super::tiling::{check_room, check_size};
use crate::{
    Crop, Error, Interpolation, Result,
    crop::{Values, encloses},
};

/// Each further tile follows its voxels' routes again, so tiles are larger than a lattice's.
const MAX_TILE_BRICKS: usize = 1 << 14;
/// The output is cut into cells to find the bricks that it needs: of this length, or so many along
/// an axis.
const CELL_LENGTH: usize = 32;
const MAX_CELLS: usize = 8;
/// More than the rounding of fixed-point positions, relative to 1 and to the distance covered.
const SLACK: [f64; 2] = [0.01, 1e-6];

/// More than the rounding of the bounds of a reach.
const ROUNDING: f64 = 1e-9;

/// The geometric steps that lead a pipeline.
#[derive(Clone, Debug)]
pub(crate) struct Fold {
    /// There is at least one stage. Their margins keep them within each crop's edge.
    pub stages: Vec<Stage>,
    pub resampling: Resampling,
    pub fields: Arc<Fields>,
}

type MakeFields = dyn Fn(&Client) -> Result<Vec<DeviceArray>> + Send + Sync;

/// The fields of a fold's displacements. They are made once, for all arrays of a batch.
pub(crate) struct Fields {
    make: Box<MakeFields>,
    made: OnceLock<Result<Vec<DeviceArray>>>,
}

impl Fields {
    pub fn new(make: impl Fn(&Client) -> Result<Vec<DeviceArray>> + Send + Sync + 'static) -> Self {
        Self { make: Box::new(make), made: OnceLock::new() }
    }

    pub(in crate::sampler) fn get(&self, client: &Client) -> Result<&[DeviceArray]> {
        self.made.get_or_init(|| (self.make)(client)).as_deref().map_err(Clone::clone)
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fields")
    }
}

/// A fold's stages with each crop's frame before them, which leads into its volume.
#[derive(Debug)]
pub(in crate::sampler) struct Routes {
    stages: Vec<Stage>,
    pub route: Route,
    pub fold: Fold,
}

/// A box of the output, and the voxels of the volume that its positions can count as.
#[derive(Clone, Copy)]
struct OutputCell {
    output: [[i64; 3]; 2],
    source: [[i64; 3]; 2],
}

/// A tile of any channel, with the boxes of bricks that it can read.
pub(super) struct RoutedTile {
    pub tile: RouteTile,
    pub bricks: BrickRange,
    pub read: Vec<BrickRange>,
}

impl Fold {
    pub(super) fn lengths(&self) -> [usize; 3] {
        self.stages[self.stages.len() - 1].output()
    }

    /// The plain crop that gives `sample`, if there is one.
    pub(super) fn shortcut(&self, sample: usize, crop: &Crop) -> Result<Option<Crop>> {
        let map = Reach::of(&self.stages, sample, [0; 3], self.lengths()).affine();
        let Some(map) = map else { return Ok(None) };
        let moved = crop.through(map, self.lengths());
        // A label that no step blends stays as it is read without any.
        let is_whole = |number: &f64| (number - number.round()).abs() < ROUNDING;
        let votes = self.resampling == Resampling::Coverage
            && !map.columns().as_flattened().iter().all(is_whole)
            && moved.lattice(Interpolation::Linear)?.is_some_and(|lattice| lattice.blends());
        Ok((!votes).then_some(moved))
    }

    /// The flips and swaps that lead the stages, which the host can make part of a crop's frame.
    fn rearrangements(&self) -> &[Stage] {
        &self.stages[..self.stages.iter().take_while(|stage| stage.is_rearrangement()).count()]
    }

    /// Whether a mere shift leads into `crop`'s volume. That rounds unlike an affine stage, so such
    /// crops get routes of their own, whatever else is in their batch.
    pub(super) fn only_shifts(&self, crop: &Crop) -> Result<bool> {
        let (columns, identity) = (frame_of(crop)?.columns(), AffineMap::IDENTITY.columns());
        let axes = 3 - crop.rank..3;
        Ok(self.rearrangements().is_empty() && columns[axes.clone()] == identity[axes])
    }
}

fn frame_of(crop: &Crop) -> Result<AffineMap> {
    Ok(crop.frame()?.unwrap_or(AffineMap::IDENTITY))
}

impl Routes {
    /// Routes `crops`, which has `None` for each sample that needs no route here. For all of them or
    /// none, the fold [`only_shifts`](Fold::only_shifts).
    pub fn new(
        fold: &Fold,
        crops: &[Option<&Crop>],
        only_shifts: bool,
        values: Values,
    ) -> Result<Self> {
        let (leading, rest) = fold.stages.split_at(fold.rearrangements().len());
        let frame = |(sample, crop): (usize, &Option<&Crop>)| {
            let frame = crop.map_or(Ok(AffineMap::IDENTITY), frame_of)?;
            Ok(leading.iter().fold(frame, |frame, stage| frame * stage.bound(sample).0))
        };
        let frames: Vec<_> = crops.iter().enumerate().map(frame).collect::<Result<_>>()?;
        let lengths = rest.first().map_or(fold.lengths(), Stage::input);
        let into_volume = match only_shifts {
            true => {
                Stage::shift(frames.iter().map(|it| it.columns()[3]).collect(), lengths, lengths)
            }
            false => Stage::affine(frames, lengths, lengths),
        };
        let stages = [&[into_volume], rest].concat();
        let mut route = Route::new(&Table::default(), stages.clone())?;
        if values == Values::Label {
            let id = |crop: &Option<&Crop>| crop.map_or(0, |crop| crop.metadata(values).fill_id);
            route = route.fill_ids(&Vec::from_iter(crops.iter().map(id)));
        }
        Ok(Self { stages, route, fold: fold.clone() })
    }

    /// Cuts a sample into tiles of at most `capacity` bricks, which is at least 8.
    pub(super) fn routed_tiles(
        &self,
        sample: usize,
        crop: &Crop,
        values: Values,
        brick: BrickShape,
        capacity: usize,
    ) -> Result<Vec<RoutedTile>> {
        let (stages, lengths @ [depth, height, width]) = (&self.fold.stages, self.fold.lengths());
        let is_on_centres = stages.iter().all(Stage::is_exact)
            && crop.lattice(Interpolation::Linear)?.is_some_and(|lattice| !lattice.blends());
        // Mostly the borders keep each position among the voxels that may be read, and the kernel need not.
        let [low, high] = Reach::of(&self.stages, sample, [0; 3], lengths).bounds();
        let reach = [
            low.map(|at| (at + ROUNDING).floor() as i64),
            high.map(|at| (at - ROUNDING).ceil() as i64),
        ];
        let is_confined = encloses(crop.bounds(), reach);
        let tent = crop.tent(values);
        let blends = tent.is_some()
            || !is_on_centres
                && match self.fold.resampling {
                    Resampling::Linear => crop.interpolation == Interpolation::Linear,
                    resampling => resampling == Resampling::Coverage,
                };
        let [z, y, x] = lengths.map(|length| length.div_ceil(MAX_CELLS).max(CELL_LENGTH));
        let cells = Block::new([0; 4], [1, depth, height, width]).split([1, z, y, x]);
        let cells =
            cells.map(|cell| self.cell(sample, cell, blends)).collect::<Result<Vec<_>>>()?;

        let mut routed_tiles = Vec::new();
        let mut pending = vec![hull(cells.iter().map(|cell| cell.source))];
        let mut entries = 0;
        while let Some(source) = pending.pop() {
            let own = |cell: &OutputCell| {
                Some(OutputCell { source: intersect(cell.source, source)?, ..*cell })
            };
            let cells = Vec::from_iter(cells.iter().filter_map(own));
            if cells.is_empty() {
                continue;
            }
            let source = hull(cells.iter().map(|cell| cell.source));
            let voxels = |source| RouteTile::voxels(source, blends, tent);
            let bricks = BrickRange::around(brick, voxels(source));
            if source[0] != source[1] && bricks.bricks() > capacity.min(MAX_TILE_BRICKS) {
                pending.extend(halves(source, brick, bricks));
                continue;
            }
            check_room(bricks.bricks(), capacity)?;
            entries += bricks.bricks();
            check_size(entries, routed_tiles.len(), crop.volume.info().shape[0], lengths)?;
            let [first, last] = hull(cells.iter().map(|cell| cell.output));
            let [z, y, x] = first.map(|index| index as usize);
            let reached = if is_confined { crop.bounds() } else { voxels(source) };
            let tile = RouteTile {
                position: [sample, 0, z, y, x],
                shape: from_fn(|axis| (last[axis] - first[axis] + 1) as usize),
                source,
                blends,
                table: Vec::new(),
                validity: crop.validity(values, Some(reached), false),
            };
            let read = cells.iter().map(|cell| BrickRange::around(brick, voxels(cell.source)));
            routed_tiles.push(RoutedTile { tile, bricks, read: read.collect() });
        }
        Ok(routed_tiles)
    }

    fn cell(&self, sample: usize, block: Block, blends: bool) -> Result<OutputCell> {
        let ([_, origin @ ..], [_, shape @ ..]) = (block.origin, block.shape);
        let [low, high] =
            Reach::of(&self.stages, sample, origin.map(|at| at as usize), shape).bounds();
        if !low.iter().chain(&high).all(|position| position.abs() < f64::from(1 << 30) - 1e4) {
            return Err(Error::OverLimit(
                "the geometry reaches past the limit of 2^30 voxels".into(),
            ));
        }
        let voxel = |position: f64, dim: usize, side: f64| {
            let slack = SLACK[0] + SLACK[1] * (high[dim] - low[dim]) * MAX_CELLS as f64;
            (position + side * slack + if blends { 0.0 } else { 0.5 }).floor() as i64
        };
        Ok(OutputCell {
            output: [origin, from_fn(|axis| origin[axis] + shape[axis] as i64 - 1)],
            source: [
                from_fn(|dim| voxel(low[dim], dim, -1.0)),
                from_fn(|dim| voxel(high[dim], dim, 1.0)),
            ],
        })
    }
}

/// The least box that holds all `boxes`. Each is its first and its last voxel.
fn hull(boxes: impl Iterator<Item = [[i64; 3]; 2]>) -> [[i64; 3]; 2] {
    boxes.fold([[i64::MAX; 3], [i64::MIN; 3]], |[first, last], [low, high]| {
        [from_fn(|dim| first[dim].min(low[dim])), from_fn(|dim| last[dim].max(high[dim]))]
    })
}

fn intersect([first, last]: [[i64; 3]; 2], [low, high]: [[i64; 3]; 2]) -> Option<[[i64; 3]; 2]> {
    let both: [[i64; 3]; 2] =
        [from_fn(|dim| first[dim].max(low[dim])), from_fn(|dim| last[dim].min(high[dim]))];
    (0..3).all(|dim| both[0][dim] <= both[1][dim]).then_some(both)
}

/// Cuts a box of several voxels across the axis where it has most bricks, or else where it `reads`
/// most. The cut lies between two bricks if it can.
fn halves(source: [[i64; 3]; 2], brick: BrickShape, reads: BrickRange) -> [[[i64; 3]; 2]; 2] {
    let ([first, last], bricks) = (source, BrickRange::around(brick, source));
    let dims = (0..3).filter(|&dim| first[dim] < last[dim]);
    let dim = dims.max_by_key(|&dim| (bricks.count[dim], reads.count[dim])).unwrap_or_default();
    let cut = match bricks.count[dim] {
        1 => first[dim] + (last[dim] - first[dim] + 1) / 2,
        count => bricks.origin(brick)[dim] + (count / 2 * brick.lengths()[dim]) as i64,
    };
    let [mut before, mut after] = [source; 2];
    (before[1][dim], after[0][dim]) = (cut - 1, cut);
    [before, after]
}

//! Turns crops into tiles and the bricks that they need. This is pure, and runs on any thread.

use std::{array::from_fn, mem};

use itertools::{Itertools, iproduct};
use rustc_hash::FxHashMap;
use voxfeed_io::{Axes, Block, DataType, Volume};
use voxfeed_kernels::{
    DeviceArray,
    sample::{BrickShape, Lattice, Tile, TileSet},
};

use super::{footprint::Footprint, page_table::BrickKey, tiling::tile_shape};
use crate::{Crop, Error, Interpolation, Result, image::element_type};

/// The type that sampled voxels come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Values {
    /// `f32`, with each crop's interpolation.
    Float,
    /// The stored type, from the nearest voxel.
    Stored,
    /// Exact ids from the nearest voxel: `i32` if that holds the stored type, or else `i64`. `u64` stays `u64`.
    Label,
}

/// Makes [`Plan`]s for one [`Queue`](super::Queue).
#[derive(Clone, Copy, Debug)]
pub struct Planner {
    /// The pages of the cache.
    pub(super) capacity: usize,
}

/// A checked request for one array of a batch.
#[derive(Debug)]
pub struct Plan {
    pub(super) output: Output,
    /// One part, unless the request needs more bricks than the cache holds.
    pub(super) parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Output {
    pub shape: [usize; 5],
    pub spatial_rank: usize,
    pub data_type: DataType,
}

/// Tiles whose bricks fit in the cache together.
#[derive(Debug, Default)]
pub(super) struct Part {
    pub bricks: Vec<BrickKey>,
    pub volumes: FxHashMap<u64, Volume>,
    /// A launch for each stored type, flat or not.
    pub launches: FxHashMap<(DataType, bool), TileSet>,
}

impl Planner {
    /// Plans sampling `crops`, which must agree in shape and channels, into one batch.
    pub fn plan(self, crops: &[Crop], values: Values) -> Result<Plan> {
        let output = describe_output(crops, values)?;
        let lattice = |crop: &Crop| {
            let interpolation =
                if values == Values::Float { crop.interpolation } else { Interpolation::Nearest };
            Ok((
                Lattice::new(crop.origin, crop.axes, crop.shape, interpolation)?,
                brick_shape(&crop.volume),
            ))
        };
        let lattices: Vec<_> = crops.iter().map(lattice).collect::<Result<_>>()?;
        if DeviceArray::checked_len(output.shape)? == 0 {
            return Ok(Plan { output, parts: Vec::new() });
        }

        let [_, channels, depth, height, width] = output.shape;
        // One page goes to the brick of fill values.
        let tile = tile_shape(&lattices, channels, self.capacity - 1)?;
        let mut parts = PartsBuilder { capacity: self.capacity, ..PartsBuilder::default() };
        for (sample, (crop, (lattice, _))) in crops.iter().zip(&lattices).enumerate() {
            for piece in Block::new([0; 4], [channels, depth, height, width])
                .split([1, tile[0], tile[1], tile[2]])
            {
                let [channel, z, y, x] = piece.origin.map(|index| index as usize);
                parts.add(
                    &crop.volume,
                    lattice.part([z, y, x], tile),
                    [sample, channel, z, y, x],
                )?;
            }
        }
        parts.close_part();
        Ok(Plan { output, parts: parts.closed })
    }
}

fn is_flat(volume: &Volume) -> bool {
    volume.info().shape[1] == 1
}

pub(super) fn brick_shape(volume: &Volume) -> BrickShape {
    BrickShape::new(volume.info().data_type.size(), is_flat(volume))
}

fn describe_output(crops: &[Crop], values: Values) -> Result<Output> {
    let invalid = |message| Err(Error::Invalid(message));
    let Some(first) = crops.first() else {
        return invalid("a batch needs at least one crop".into());
    };
    let shape_of =
        |crop: &Crop| [crop.volume.info().shape[0], crop.shape[0], crop.shape[1], crop.shape[2]];
    let shown =
        |crop: &Crop| if crop.rank == 2 { Axes::Cyx } else { Axes::Czyx }.select(shape_of(crop));
    for crop in crops {
        let info = crop.volume.info();
        if crop.rank != info.axes.spatial_rank() {
            return invalid(format!(
                "{}: a {}D crop of an array with axes {}",
                info.location,
                crop.rank,
                info.axes.letters()
            ));
        }
        if (crop.rank, shape_of(crop)) != (first.rank, shape_of(first)) {
            return invalid(format!(
                "the crops of a batch must agree in channels and shape, but are {:?} and {:?}",
                shown(first),
                shown(crop)
            ));
        }
    }
    let [channels, depth, height, width] = shape_of(first);
    let shape = [crops.len(), channels, depth, height, width];
    Ok(Output { shape, spatial_rank: first.rank, data_type: output_type(crops, values)? })
}

fn output_type(crops: &[Crop], values: Values) -> Result<DataType> {
    use DataType::{F32, I8, I16, I32, I64, U32, U64};

    let stored = || crops.iter().map(|crop| crop.volume.info().data_type);
    let any_of = |types: &[DataType]| stored().any(|data_type| types.contains(&data_type));
    let no_common_type =
        || Error::Invalid(format!("one batch cannot hold {}", stored().unique().join(" and ")));
    match values {
        Values::Float => Ok(F32),
        Values::Stored => stored().all_equal_value().map_err(|_| no_common_type()),
        Values::Label => {
            match crops.iter().map(|crop| crop.volume.info()).find(|info| info.data_type.is_float())
            {
                Some(info) => Err(Error::Invalid(format!(
                    "{}: labels must be integers, not {}",
                    info.location, info.data_type
                ))),
                None if any_of(&[U64]) && any_of(&[I8, I16, I32, I64]) => Err(no_common_type()),
                None if any_of(&[U64]) => Ok(U64),
                None if any_of(&[U32, I64]) => Ok(I64),
                None => Ok(I32),
            }
        }
    }
}

#[derive(Default)]
struct PartsBuilder {
    capacity: usize,
    closed: Vec<Part>,
    open: Part,
    /// Where each brick is in `open.bricks`.
    numbers: FxHashMap<BrickKey, u32>,
}

impl PartsBuilder {
    fn add(&mut self, volume: &Volume, lattice: Lattice, position: [usize; 5]) -> Result<()> {
        let (entries, touched) = touched_bricks(volume, &lattice, position[1]);
        let fill = BrickKey::fill(volume.id());
        let keys = || touched.iter().map(|(_, key)| key).chain([&fill]);
        let room = self.capacity - self.open.bricks.len();
        if touched.len() >= room
            && keys().filter(|key| !self.numbers.contains_key(key)).count() > room
        {
            self.close_part();
        }

        self.numbers.reserve(touched.len() + 1);
        let mut table = vec![self.number(fill); entries];
        for &(entry, key) in &touched {
            table[entry] = self.number(key);
        }
        let (data_type, is_flat) = (volume.info().data_type, is_flat(volume));
        let no_tiles = TileSet::new(element_type(data_type)?, is_flat);
        self.open
            .launches
            .entry((data_type, is_flat))
            .or_insert(no_tiles)
            .push(Tile::new(lattice, position, table));
        self.open.volumes.entry(volume.id()).or_insert_with(|| volume.clone());
        Ok(())
    }

    fn number(&mut self, key: BrickKey) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.open.bricks.push(key);
            self.open.bricks.len() as u32 - 1
        })
    }

    fn close_part(&mut self) {
        self.closed.push(mem::take(&mut self.open));
        self.numbers.clear();
    }
}

/// The length of the lattice's page table, and the entries that name a touched brick of the volume.
fn touched_bricks(
    volume: &Volume,
    lattice: &Lattice,
    channel: usize,
) -> (usize, Vec<(usize, BrickKey)>) {
    let brick = brick_shape(volume);
    let range = lattice.bricks(brick);
    let footprint = Footprint::new(lattice, brick, &range);
    let [slices, rows, columns] = from_fn(|dim| {
        let bricks_in_volume = volume.info().shape[dim + 1].div_ceil(brick.lengths()[dim]) as i64;
        let in_range =
            |index: i64| (index - range.first[dim]).clamp(0, range.count[dim] as i64) as usize;
        in_range(0)..in_range(bricks_in_volume)
    });

    let mut touched = Vec::with_capacity(range.bricks());
    for (z, y) in iproduct!(slices, rows) {
        let row = footprint.row(z, y);
        for x in row.start.max(columns.start)..row.end.min(columns.end) {
            let index = from_fn(|dim| (range.first[dim] + [z, y, x][dim] as i64) as u32);
            let entry = (z * range.count[1] + y) * range.count[2] + x;
            touched.push((entry, BrickKey { volume: volume.id(), channel: channel as u32, index }));
        }
    }
    (range.bricks(), touched)
}

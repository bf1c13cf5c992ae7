//! Groups a request's tiles into parts, each of whose bricks fit in the cache together.

use std::{array::from_fn, mem};

use itertools::iproduct;
use rustc_hash::FxHashMap;
use voxfeed_io::{DataType, Volume};
use voxfeed_kernels::sample::{BrickRange, BrickShape, Lattice, RaySet, RayTile, Tile, TileSet};

use super::{footprint::Footprint, page_table::BrickKey};
use crate::{Result, image::element_type};

/// Volumes can share a launch if they agree in their stored type, and in being flat.
type Kind = (DataType, bool);

#[derive(Debug, Default)]
pub(super) struct Part {
    pub bricks: Vec<BrickKey>,
    /// Pairs of a crop's number and a brick's, to say whom a failed brick concerns.
    pub readers: Vec<(u32, u32)>,
    pub volumes: FxHashMap<u64, Volume>,
    pub lattices: FxHashMap<Kind, TileSet>,
    pub rays: FxHashMap<Kind, RaySet>,
}

fn kind(volume: &Volume) -> Kind {
    (volume.info().data_type, volume.info().shape[1] == 1)
}

pub(super) fn brick_shape(volume: &Volume) -> BrickShape {
    let (data_type, is_flat) = kind(volume);
    BrickShape::new(data_type.size(), is_flat)
}

#[derive(Default)]
pub(super) struct PartsBuilder {
    capacity: usize,
    closed: Vec<Part>,
    open: Part,
    /// Where each brick is in `open.bricks`.
    numbers: FxHashMap<BrickKey, u32>,
    /// The entries of the current tile's page table that name a brick of its volume.
    touched: Vec<(usize, BrickKey)>,
}

impl PartsBuilder {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub fn add_lattice(
        &mut self,
        volume: &Volume,
        lattice: Lattice,
        position: [usize; 5],
    ) -> Result<()> {
        let brick = brick_shape(volume);
        let range = lattice.bricks(brick);
        let footprint = Footprint::new(&lattice, brick, &range);
        self.touch(volume, position[1], range, range.count, |z, y| footprint.row(z, y));
        let mut table = vec![0; range.bricks()];
        self.fill_table(volume, position[0], &mut table);

        let (data_type, is_flat) = kind(volume);
        let no_tiles = TileSet::new(element_type(data_type)?, is_flat);
        self.open
            .lattices
            .entry(kind(volume))
            .or_insert(no_tiles)
            .push(Tile::new(lattice, position, table));
        Ok(())
    }

    pub fn add_rays(
        &mut self,
        volume: &Volume,
        tile: &RayTile,
        [sample, channel]: [usize; 2],
    ) -> Result<()> {
        self.touch(volume, channel, tile.bricks(), [2; 3], |_, _| 0..2);
        let mut table = [0; 8];
        let fill = self.fill_table(volume, sample, &mut table);

        let (data_type, is_flat) = kind(volume);
        let no_tiles = RaySet::new(element_type(data_type)?, is_flat);
        Ok(self.open.rays.entry(kind(volume)).or_insert(no_tiles).push(
            tile,
            [sample, channel],
            table,
            fill,
        )?)
    }

    pub fn finish(mut self) -> Vec<Part> {
        self.close_part();
        self.closed
    }

    /// Lists the bricks of `range` that lie in the volume and in their `row`.
    fn touch(
        &mut self,
        volume: &Volume,
        channel: usize,
        range: BrickRange,
        table_shape: [usize; 3],
        row: impl Fn(usize, usize) -> std::ops::Range<usize>,
    ) {
        let lengths = brick_shape(volume).lengths();
        let [slices, rows, columns] = from_fn(|dim| {
            let bricks_in_volume = volume.info().shape[dim + 1].div_ceil(lengths[dim]) as i64;
            let in_range =
                |index: i64| (index - range.first[dim]).clamp(0, range.count[dim] as i64) as usize;
            in_range(0)..in_range(bricks_in_volume)
        });
        self.touched.clear();
        for (z, y) in iproduct!(slices, rows) {
            let row = row(z, y);
            for x in row.start.max(columns.start)..row.end.min(columns.end) {
                let index = from_fn(|dim| (range.first[dim] + [z, y, x][dim] as i64) as u32);
                let entry = (z * table_shape[1] + y) * table_shape[2] + x;
                self.touched.push((
                    entry,
                    BrickKey { volume: volume.id(), channel: channel as u32, index },
                ));
            }
        }
    }

    /// Numbers the touched bricks, in a new part if need be. Other entries name the brick of fill
    /// values, whose number is returned.
    fn fill_table(&mut self, volume: &Volume, crop: usize, table: &mut [u32]) -> u32 {
        let fill = BrickKey::fill(volume.id());
        let keys = self.touched.iter().map(|(_, key)| key).chain([&fill]);
        let room = self.capacity - self.open.bricks.len();
        if self.touched.len() >= room
            && keys.filter(|key| !self.numbers.contains_key(key)).count() > room
        {
            self.close_part();
        }

        self.open.volumes.entry(volume.id()).or_insert_with(|| volume.clone());
        self.numbers.reserve(self.touched.len() + 1);
        let mut number = |key| {
            *self.numbers.entry(key).or_insert_with(|| {
                self.open.bricks.push(key);
                self.open.bricks.len() as u32 - 1
            })
        };
        let fill = number(fill);
        table.fill(fill);
        self.touched.iter().for_each(|&(entry, key)| table[entry] = number(key));
        self.open
            .readers
            .extend(self.touched.iter().map(|&(entry, _)| (crop as u32, table[entry])));
        fill
    }

    fn close_part(&mut self) {
        self.closed.push(mem::take(&mut self.open));
        self.numbers.clear();
    }
}

//! Groups a request's tiles into parts, each of whose bricks fit in the cache together.

use std::{array::from_fn, mem};

use itertools::iproduct;
use rustc_hash::FxHashMap;
use voxfeed_io::{DataType, Volume};
use voxfeed_kernels::sample::{
    BrickRange, Checks, Lattice, RaySet, RayTile, RouteSet, RouteTile, Tile, TileSet, Validity,
};

use super::{fold::RoutedTile, touched_bricks::TouchedBricks};
use crate::{
    Result,
    image::element_type,
    sampler::brick::{self, BrickKey, brick_shape},
};

/// Volumes can share a launch if they agree in their stored type, in being flat, and in their
/// checks.
type Kind = (DataType, bool, Checks);

#[derive(Debug, Default)]
pub(in crate::sampler) struct Part {
    pub bricks: Vec<BrickKey>,
    /// Pairs of a crop's number and a brick's, to say which crops a failed brick concerns.
    pub readers: Vec<(u32, u32)>,
    pub volumes: FxHashMap<u64, Volume>,
    pub lattices: FxHashMap<Kind, TileSet>,
    pub rays: FxHashMap<Kind, RaySet>,
    /// Also by the number of their routes among those of the plan.
    pub routes: FxHashMap<(usize, Kind), RouteSet>,
}

fn kind(volume: &Volume, validity: Option<&Validity>) -> Kind {
    (volume.info().data_type, brick::is_flat(volume), Checks::of(validity))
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
        (volume, channel): (&Volume, usize),
        lattice: Lattice,
        position: [usize; 5],
        validity: Option<Validity>,
    ) -> Result<()> {
        let brick = brick_shape(volume);
        let range = lattice.bricks(brick);
        let touched = TouchedBricks::new(&lattice, brick, &range);
        self.touch(volume, validity.as_ref(), channel, range, range.count, |z, y| {
            touched.row(z, y)
        });
        let mut table = vec![0; range.bricks()];
        self.fill_table(volume, position[0], &mut table);

        let kind @ (data_type, is_flat, checks) = kind(volume, validity.as_ref());
        let no_tiles = TileSet::new(element_type(data_type)?, is_flat, checks);
        self.open
            .lattices
            .entry(kind)
            .or_insert(no_tiles)
            .push(Tile::new(lattice, position, table, validity));
        Ok(())
    }

    pub fn add_rays(
        &mut self,
        volume: &Volume,
        tile: &RayTile,
        [sample, channel]: [usize; 2],
        validity: Option<&Validity>,
    ) -> Result<()> {
        self.touch(volume, validity, channel, tile.bricks(), [2; 3], |_, _| 0..2);
        let mut table = [0; 8];
        let fill = self.fill_table(volume, sample, &mut table);

        let kind @ (data_type, is_flat, checks) = kind(volume, validity);
        let no_tiles = RaySet::new(element_type(data_type)?, is_flat, checks);
        let tiles = self.open.rays.entry(kind).or_insert(no_tiles);
        Ok(tiles.push(tile, [sample, channel], table, fill, validity)?)
    }

    pub fn add_route(
        &mut self,
        (volume, channel): (&Volume, usize),
        routed: &RoutedTile,
        routes: usize,
    ) -> Result<()> {
        let (RoutedTile { tile, bricks, read }, validity) = (routed, routed.tile.validity.as_ref());
        let mut rows = vec![(usize::MAX, 0); bricks.count[0] * bricks.count[1]];
        for range in read {
            let [slices, lines, columns] = from_fn(|dim| {
                let start = (range.first[dim] - bricks.first[dim]) as usize;
                start..start + range.count[dim]
            });
            for (z, y) in iproduct!(slices, lines) {
                let (start, end) = &mut rows[z * bricks.count[1] + y];
                (*start, *end) = (columns.start.min(*start), columns.end.max(*end));
            }
        }
        self.touch(volume, validity, channel, *bricks, bricks.count, |z, y| {
            let (start, end) = rows[z * bricks.count[1] + y];
            start..end
        });
        let mut tile = RouteTile { table: vec![0; bricks.bricks()], ..tile.clone() };
        self.fill_table(volume, tile.position[0], &mut tile.table);

        let kind @ (data_type, is_flat, checks) = kind(volume, validity);
        let no_tiles = RouteSet::new(element_type(data_type)?, is_flat, checks);
        self.open.routes.entry((routes, kind)).or_insert(no_tiles).push(tile);
        Ok(())
    }

    pub fn finish(mut self) -> Vec<Part> {
        self.close_part();
        self.closed
    }

    /// Lists the bricks of `range` that lie in their `row`, and have voxels that may be read.
    fn touch(
        &mut self,
        volume: &Volume,
        validity: Option<&Validity>,
        channel: usize,
        range: BrickRange,
        table_shape: [usize; 3],
        row: impl Fn(usize, usize) -> std::ops::Range<usize>,
    ) {
        let array = [[0; 3], from_fn(|dim| volume.info().shape[dim + 1] as i64 - 1)];
        let readable =
            BrickRange::around(brick_shape(volume), validity.map_or(array, |it| it.bounds));
        let [slices, rows, columns] = from_fn(|dim| {
            let in_range =
                |index: i64| (index - range.first[dim]).clamp(0, range.count[dim] as i64) as usize;
            in_range(readable.first[dim])
                ..in_range(readable.first[dim] + readable.count[dim] as i64)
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

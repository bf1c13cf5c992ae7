//! The host's side of sampling lattices: tiles, packed for one upload and one launch.

use std::array::from_fn;

use cubecl::prelude::*;

use super::{
    BrickPool, BrickShape, Checks, Lattice, Tent, Validity,
    lattice::FRACTION_BITS,
    lattice_kernel::{self as kernel, sample_tiles},
    lookup::Mode,
    tiles::{TileRowsLaunch, expect_blends, output_start, page_of, validity_record},
};
use crate::{
    DeviceArray, Error, Result,
    memory::Buffer,
    walk::{Access, WalkPlan},
};

/// A box of one channel of the output, and where its voxels come from.
#[derive(Clone, Debug)]
pub struct Tile {
    lattice: Lattice,
    position: [usize; 5],
    table: Vec<u32>,
    validity: Option<Validity>,
}

impl Tile {
    /// A tile whose first voxel goes to `position` in the output.
    ///
    /// `table` numbers each brick of [`Lattice::bricks`], in C order. [`sample`] is told the page of each number.
    pub fn new(
        lattice: Lattice,
        position: [usize; 5],
        table: Vec<u32>,
        validity: Option<Validity>,
    ) -> Self {
        Self { lattice, position, table, validity }
    }
}

/// Tiles that one launch samples. Their volumes have one type, one shape of brick, and the same checks.
#[derive(Clone, Debug)]
pub struct TileSet {
    stored: ElemType,
    brick: BrickShape,
    checks: Checks,
    tiles: Vec<Tile>,
}

impl TileSet {
    /// An empty set for volumes of `stored` voxels, in the bricks of [`BrickShape::new`].
    pub fn new(stored: ElemType, is_flat: bool, checks: Checks) -> Self {
        Self { stored, brick: BrickShape::new(stored.size(), is_flat), checks, tiles: Vec::new() }
    }

    /// Adds a tile.
    pub fn push(&mut self, tile: Tile) {
        self.tiles.push(tile);
    }

    /// The records of all tiles, then the validity and page table of each, two entries to a word.
    fn pack(&self, pages: &[u32], output: [usize; 5]) -> Result<Vec<u64>> {
        let record_words = self.tiles.len() * kernel::RECORD_WORDS;
        let entries: usize =
            self.tiles.iter().map(|tile| self.checks.words() + tile.table.len()).sum();
        let mut words = vec![0; record_words + entries.div_ceil(2)];
        let (records, tables) = words.split_at_mut(record_words);
        let mut tables: &mut [u32] = bytemuck::cast_slice_mut(tables);
        let mut table_start = 2 * record_words;
        for (tile, record) in self.tiles.iter().zip(records.as_chunks_mut().0) {
            let origin = tile.lattice.bricks(self.brick).origin(self.brick);
            let validity = validity_record(tile.validity.as_ref(), self.checks, origin)?;
            tables
                .split_off_mut(..validity.len())
                .expect("it was counted")
                .copy_from_slice(&validity);
            table_start += validity.len();
            *record = self.record(tile, table_start, output)?;
            let table = tables.split_off_mut(..tile.table.len()).expect("every table was counted");
            for (entry, &brick) in table.iter_mut().zip(&tile.table) {
                *entry = page_of(brick, pages)?;
            }
            table_start += table.len();
        }
        Ok(words)
    }

    fn record(
        &self,
        tile: &Tile,
        table_start: usize,
        output: [usize; 5],
    ) -> Result<[u64; kernel::RECORD_WORDS]> {
        let Tile { lattice, position, table, validity } = tile;
        if lattice.margin != Tent::margin(validity.and_then(|it| it.tent)) {
            return Err(Error::Mismatch("a tile's lattice does not lie under its tent".into()));
        }
        let bricks = lattice.bricks(self.brick);
        if table.len() != bricks.bricks() || u32::try_from(table_start + table.len()).is_err() {
            return Err(Error::Mismatch(format!(
                "a table of {} entries for {bricks:?}",
                table.len()
            )));
        }
        let table_origin = |dim: usize| bricks.first[dim] << (self.brick.log2[dim] + FRACTION_BITS);
        let origin: [i64; 3] = from_fn(|dim| lattice.origin[dim].wrapping_sub(table_origin(dim)));
        let output_start = output_start(*position, lattice.shape, output)?;
        let mut record = [0; kernel::RECORD_WORDS];
        let mut put = |at: usize, words: &[i64]| {
            record[at..][..words.len()].copy_from_slice(bytemuck::cast_slice(words))
        };
        put(kernel::ORIGIN, &origin);
        put(kernel::AXES, lattice.axes.as_flattened());
        put(kernel::SHAPE, &lattice.shape.map(|length| length as i64));
        put(kernel::TABLE_START, &[table_start as i64]);
        put(
            kernel::TABLE_STRIDES,
            &[bricks.count[1] * bricks.count[2], bricks.count[2]].map(|stride| stride as i64),
        );
        put(kernel::OUTPUT_START, &[output_start as i64]);
        put(kernel::BLENDS, &[lattice.blends.into()]);
        Ok(record)
    }
}

/// Samples all `tiles` into `output` in one launch, and converts their voxels to its type. Brick
/// number `n` lies in page `pages[n]` of `pool`.
///
/// # Errors
///
/// If a tile does not lie in `output`, its table or its validity does not fit it, a brick has no
/// page in the pool, or a tile blends and `output` is neither `f32` nor `f64`.
pub fn sample(
    pool: &BrickPool,
    tiles: &TileSet,
    pages: &[u32],
    output: &mut DeviceArray,
) -> Result<()> {
    if tiles.tiles.iter().any(|tile| tile.lattice.blends) {
        expect_blends(output)?;
    }
    let pages = &pool.locate_for_sampling(pages, tiles.stored, output)?;
    let words = tiles.pack(pages, output.shape())?;
    let [depth, height, width] =
        from_fn(|axis| tiles.tiles.iter().map(|tile| tile.lattice.shape[axis]).max().unwrap_or(0));
    if depth * height * width == 0 {
        return Ok(());
    }

    DeviceArray::checked_len([tiles.tiles.len(), 1, depth, height, width.div_ceil(128)])?;
    let client = output.client();
    let [.., output_height, output_width] = output.shape().map(|length| length as u32);
    let walk = WalkPlan::new(client, Access::Gather, tiles.tiles.len() * depth * height, width);
    let words = Buffer::upload(client, words);
    let (mode, types) = Mode::new(tiles.brick, tiles.checks, tiles.stored, output.element());
    // SAFETY: every tile lies in the output. Its table covers `Lattice::bricks`, which bounds the
    // kernel's positions by the same integer arithmetic, and names only pages of the pool.
    unsafe {
        sample_tiles::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            pool.segments.address_type(tiles.stored.size()),
            pool.segments.arg(tiles.stored.size()),
            words.arg(size_of::<u64>()),
            words.arg(size_of::<u32>()),
            output.arg(),
            TileRowsLaunch::new(
                depth as u32,
                height as u32,
                output_height * output_width,
                output_width,
            ),
            walk.arg(),
            mode,
            types,
        );
    }
    Ok(())
}

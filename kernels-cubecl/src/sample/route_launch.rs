//! The host's side of sampling along a route: tiles, packed for one launch.

use std::array::from_fn;

use cubecl::prelude::*;

use super::{
    BrickPool, BrickRange, BrickShape, Checks, Tent, Validity,
    lookup::Mode,
    route_kernel::{self as kernel, sample_route_tiles},
    tiles::{TileRowsLaunch, expect_blends, output_start, page_of, validity_record},
};
use crate::{
    DeviceArray, Error, Result,
    memory::Buffer,
    walk::{Access, WalkPlan},
    warp::{Resampling, Route},
};

/// The voxels in a box of one channel of the output whose routes end in a box of the volume.
///
/// Only the device knows where a displacement leads. So a read that does not fit the cache is cut
/// by its source, and each tile writes just the voxels that turn out to be its own.
#[derive(Clone, Debug)]
pub struct RouteTile {
    /// Where the box of the output starts.
    pub position: [usize; 5],
    /// The ZYX lengths of the box of the output.
    pub shape: [usize; 3],
    /// The first and the last voxel of the volume's box. A position counts as its nearest voxel, or
    /// in a blend as the first of its eight.
    pub source: [[i64; 3]; 2],
    /// Whether a position between voxels is a blend or a vote of them.
    pub blends: bool,
    /// The number of each brick around [`voxels`](Self::voxels), in C order.
    pub table: Vec<u32>,
    /// Which voxels the tile may read, unless that is all.
    pub validity: Option<Validity>,
}

impl RouteTile {
    /// The first and the last voxel that positions in `source` read.
    pub fn voxels([first, last]: [[i64; 3]; 2], blends: bool, tent: Option<Tent>) -> [[i64; 3]; 2] {
        let margin = Tent::margin(tent);
        [
            from_fn(|dim| first[dim] - margin[dim]),
            from_fn(|dim| last[dim] + i64::from(blends) + margin[dim]),
        ]
    }
}

/// Tiles that one launch samples. Their volumes have one type, one shape of brick, and the same checks.
#[derive(Clone, Debug)]
pub struct RouteSet {
    stored: ElemType,
    brick: BrickShape,
    checks: Checks,
    tiles: Vec<RouteTile>,
}

impl RouteSet {
    /// An empty set for volumes of `stored` voxels, in the bricks of [`BrickShape::new`].
    pub fn new(stored: ElemType, is_flat: bool, checks: Checks) -> Self {
        Self { stored, brick: BrickShape::new(stored.size(), is_flat), checks, tiles: Vec::new() }
    }

    /// Adds a tile.
    pub fn push(&mut self, tile: RouteTile) {
        self.tiles.push(tile);
    }

    /// The records of all tiles, then the validity and page table of each.
    fn pack(&self, pages: &[u32], output: [usize; 5]) -> Result<Vec<u32>> {
        let mut words = vec![0; self.tiles.len() * kernel::RECORD_WORDS];
        for (number, tile) in self.tiles.iter().enumerate() {
            let RouteTile {
                position: position @ [sample, channel, corner @ ..],
                shape,
                source,
                ..
            } = *tile;
            if source.as_flattened().iter().any(|voxel| voxel.unsigned_abs() > 1 << 30) {
                return Err(Error::Limit(format!(
                    "a tile's source {source:?} reaches past the limit of 2^30 voxels"
                )));
            }
            let voxels =
                RouteTile::voxels(source, tile.blends, tile.validity.and_then(|it| it.tent));
            let bricks = BrickRange::around(self.brick, voxels);
            let origin = bricks.origin(self.brick);
            words.extend(validity_record(tile.validity.as_ref(), self.checks, origin)?);

            let fits = u32::try_from(words.len() + tile.table.len()).is_ok();
            if tile.table.len() != bricks.bricks() || !fits {
                let entries = tile.table.len();
                return Err(Error::Mismatch(format!(
                    "a table of {entries} entries for {bricks:?}"
                )));
            }
            output_start(position, shape, output)?;
            let channel_start = output_start([sample, channel, 0, 0, 0], [0; 3], output)?;

            let table_start = words.len();
            let record = &mut words[number * kernel::RECORD_WORDS..];
            let mut put = |at: usize, values: &[usize]| {
                record[at..].iter_mut().zip(values).for_each(|(word, &value)| *word = value as u32);
            };
            let [first, last] =
                source.map(|voxel| from_fn::<_, 3, _>(|dim| (voxel[dim] - origin[dim]) as usize));
            put(kernel::SAMPLE, &[sample]);
            put(kernel::CHANNEL_START, &[channel_start]);
            put(kernel::OUTPUT_ORIGIN, &corner);
            put(kernel::OUTPUT_SHAPE, &shape);
            put(kernel::TABLE_ORIGIN, &origin.map(|voxel| voxel as usize));
            put(kernel::SOURCE_FIRST, &first);
            put(kernel::SOURCE_LAST, &last);
            put(kernel::TABLE_START, &[table_start]);
            put(kernel::TABLE_STRIDES, &[bricks.count[1] * bricks.count[2], bricks.count[2]]);
            put(kernel::BLENDS, &[tile.blends.into()]);
            for &brick in &tile.table {
                words.push(page_of(brick, pages)?);
            }
        }
        Ok(words)
    }
}

/// Samples all tiles of `set` into `output` in one launch, at the positions that `route` gives.
/// Brick number `n` lies in page `pages[n]` of `pool`.
///
/// The route leads from the voxels of `output` to those of each sample's volume, and `fields` are
/// those of its displacements.
///
/// # Errors
///
/// If a tile does not lie in `output`, its source is past ±2^30, its table or its validity does not
/// fit it, a brick has no page in the pool, a tile blends and `output` is neither `f32` nor `f64`,
/// or the route or its fields do not fit the batch.
pub fn sample_routes(
    pool: &BrickPool,
    set: &RouteSet,
    (route, fields, resampling): (&Route, &[DeviceArray], Resampling),
    pages: &[u32],
    output: &mut DeviceArray,
) -> Result<()> {
    let votes = resampling == Resampling::Coverage;
    if !votes && set.tiles.iter().any(|tile| tile.blends) {
        expect_blends(output)?;
    }
    let pages = &pool.locate_for_sampling(pages, set.stored, output)?;
    fields.iter().try_for_each(|field| output.expect_apart("sampling", field))?;
    let words = set.pack(pages, output.shape())?;
    let [depth, height, width] =
        from_fn(|axis| set.tiles.iter().map(|tile| tile.shape[axis]).max().unwrap_or(0));
    if depth * height * width == 0 {
        return Ok(());
    }

    DeviceArray::checked_len([set.tiles.len(), 1, depth, height, width.div_ceil(128)])?;
    let (client, [samples, .., output_height, output_width]) = (output.client(), output.shape());
    let on_device = route.arg(client, samples, fields)?;
    let walk = WalkPlan::new(client, Access::Gather, set.tiles.len() * depth * height, width);
    let (mode, types) = Mode::new(set.brick, set.checks, set.stored, output.element());
    let layout = [depth, height, output_height * output_width, output_width].map(|it| it as u32);
    // SAFETY: every tile lies in the output, `Route::arg` has checked the route. The kernel reads only at positions
    // within a tile's source, which its table covers, and that names only pages of the pool.
    unsafe {
        sample_route_tiles::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            pool.segments.address_type(set.stored.size()),
            pool.segments.arg(set.stored.size()),
            Buffer::upload(client, words).arg(size_of::<u32>()),
            on_device,
            output.arg(),
            TileRowsLaunch::new(layout[0], layout[1], layout[2], layout[3]),
            walk.arg(),
            mode,
            votes,
            types,
        );
    }
    Ok(())
}

//! The host's side of sampling along rays: tiles, packed for one launch.

use std::array::from_fn;

use cubecl::prelude::*;

use super::{
    BrickPool, BrickShape, Checks, RayTile, Validity,
    lookup::Mode,
    ray_kernel::{self as kernel, TileLayersLaunch, sample_ray_tiles},
    rays::{RAY_FRACTION_BITS, WHOLE},
    tiles::{expect_blends, output_start, page_of, validity_record},
};
use crate::{
    DeviceArray, Error, Result,
    memory::Buffer,
    walk::{Access, WalkPlan},
};

/// Bounds the memory of a set, at 2 GiB, and keeps its indices within 32 bits.
const MAX_WORDS: usize = 1 << 29;

/// Tiles of rays that one launch samples. Their volumes have one type, one shape of brick, and the same checks.
#[derive(Clone, Debug)]
pub struct RaySet {
    stored: ElemType,
    brick: BrickShape,
    checks: Checks,
    tiles: Vec<RayEntry>,
    rays: Vec<u32>,
}

#[derive(Clone, Debug)]
struct RayEntry {
    /// Brick numbers: the page table, then the brick of fill values.
    bricks: [u32; 9],
    rays_start: u32,
    position: [usize; 5],
    shape: [usize; 3],
    blends: bool,
    validity: Vec<u32>,
}

impl RaySet {
    /// An empty set for volumes of `stored` voxels, in the bricks of [`BrickShape::new`].
    pub fn new(stored: ElemType, is_flat: bool, checks: Checks) -> Self {
        let brick = BrickShape::new(stored.size(), is_flat);
        Self { stored, brick, checks, tiles: Vec::new(), rays: Vec::new() }
    }

    /// Adds a tile of one sample's channel.
    ///
    /// `table` numbers the 2 × 2 × 2 bricks from the first of [`RayTile::bricks`], and without a
    /// `validity` holes are read from brick `fill`.
    ///
    /// # Errors
    ///
    /// If the tile was cut for other bricks, its validity needs other checks, or the set has
    /// reached its limit of 2 GiB.
    pub fn push(
        &mut self,
        tile: &RayTile,
        [sample, channel]: [usize; 2],
        table: [u32; 8],
        fill: u32,
        validity: Option<&Validity>,
    ) -> Result<()> {
        if tile.brick != self.brick {
            return Err(Error::Mismatch(format!(
                "a tile for {:?} among those for {:?}",
                tile.brick, self.brick
            )));
        }
        if self.rays.len() + self.tiles.len() * size_of::<RayEntry>() / size_of::<u32>() > MAX_WORDS
        {
            return Err(Error::Limit(
                "the positions of one batch take more than the limit of 2 GiB".into(),
            ));
        }
        let [layer, row, column] = tile.corner();
        self.tiles.push(RayEntry {
            bricks: from_fn(|entry| table.get(entry).copied().unwrap_or(fill)),
            rays_start: self.rays.len() as u32,
            position: [sample, channel, layer, row, column],
            shape: tile.shape,
            blends: tile.rays.blends,
            validity: validity_record(validity, self.checks, tile.bricks().origin(self.brick))?,
        });

        let first_brick = tile.bricks().first;
        let origin: [f64; 3] =
            from_fn(|dim| (first_brick[dim] << (self.brick.log2[dim] + RAY_FRACTION_BITS)) as f64);
        let words = |at: [f64; 3]| -> [u32; 3] {
            // Adding 2^52 leaves a small whole number in a float's low bits.
            let word = |dim: usize| (at[dim] - origin[dim] + WHOLE).to_bits() as u32;
            if at[0].is_nan() { [kernel::HOLE; 3] } else { from_fn(word) }
        };
        for [starts, steps] in tile.rows() {
            if steps.is_empty() {
                self.rays.extend(starts.iter().flat_map(|&start| words(start)));
            }
            for (start, step) in starts.iter().zip(steps) {
                self.rays.extend(words(from_fn(|dim| start[dim] + step[dim] * layer as f64)));
                if tile.shape[0] > 1 {
                    self.rays.extend(step.map(|step| step as i64 as u32));
                }
            }
        }
        Ok(())
    }
}

impl RayEntry {
    fn record(&self, pages: &[u32], output: &DeviceArray) -> Result<[u32; kernel::RECORD_WORDS]> {
        let mut record = [0; kernel::RECORD_WORDS];
        for (entry, &brick) in record.iter_mut().zip(&self.bricks) {
            *entry = page_of(brick, pages)?;
        }
        record[kernel::RAYS_START] = self.rays_start;
        record[kernel::OUTPUT_START] =
            output_start(self.position, self.shape, output.shape())? as u32;
        record[kernel::SHAPE..][..3].copy_from_slice(&self.shape.map(|length| length as u32));
        record[kernel::BLENDS] = self.blends.into();
        Ok(record)
    }
}

/// Samples all tiles of rays into `output` in one launch, and converts their voxels to its type.
/// Brick number `n` lies in page `pages[n]` of `pool`.
///
/// # Errors
///
/// If a tile does not lie in `output`, a brick has no page in the pool, or a tile blends and
/// `output` is neither `f32` nor `f64`.
pub fn sample_rays(
    pool: &BrickPool,
    set: RaySet,
    pages: &[u32],
    output: &mut DeviceArray,
) -> Result<()> {
    if set.tiles.iter().any(|tile| tile.blends) {
        expect_blends(output)?;
    }
    let pages = &pool.locate_for_sampling(pages, set.stored, output)?;
    let mut records =
        Vec::with_capacity(set.tiles.len() * (kernel::RECORD_WORDS + set.checks.words()));
    for tile in &set.tiles {
        records.extend(tile.record(pages, output)?);
        records.extend(&tile.validity);
    }
    let most = |size: fn([usize; 3]) -> usize| {
        set.tiles.iter().map(|tile| size(tile.shape)).max().unwrap_or(0)
    };
    let (layers, pixels) = (most(|[layers, ..]| layers), most(|[_, rows, columns]| rows * columns));
    if records.is_empty() {
        return Ok(());
    }
    DeviceArray::checked_len([set.tiles.len(), 1, layers, 1, pixels.div_ceil(128)])?;

    let client = output.client();
    let [.., height, width] = output.shape().map(|length| length as u32);
    let walk = WalkPlan::new(client, Access::Gather, set.tiles.len() * layers, pixels);
    let (mode, types) = Mode::new(set.brick, set.checks, set.stored, output.element());
    // SAFETY: every tile lies in the output. Its rays stay within the two bricks along each axis
    // that `RayTile` measured by the same integer arithmetic, and its table names only pages of the pool.
    unsafe {
        sample_ray_tiles::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            pool.segments.address_type(set.stored.size()),
            pool.segments.arg(set.stored.size()),
            Buffer::upload(client, records).arg(size_of::<u32>()),
            Buffer::upload(client, set.rays).arg(size_of::<u32>()),
            output.arg(),
            TileLayersLaunch::new(layers as u32, height * width, width),
            walk.arg(),
            mode,
            types,
        );
    }
    Ok(())
}

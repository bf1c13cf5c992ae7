//! How to cut a request into tiles, each of which has a small page table and fits the cache.

use std::array::from_fn;

use voxfeed_kernels::sample::{BrickShape, Lattice};

use crate::{Error, Result};

/// A rotated 256³ crop of bytes is still one tile.
const MAX_TILE_BRICKS: usize = 4096;
/// Bounds the memory of a plan, counted in page-table entries.
const MAX_PLAN_ENTRIES: usize = 1 << 26;
/// What a tile costs besides its table, in entries.
const TILE_ENTRIES: usize = 64;

/// One shape of tile for all `lattices`, which have `shape` and `channels` channels each.
///
/// `capacity` is the most bricks that a tile may need: at least the 8 around a single voxel.
pub(super) fn tile_shape(
    shape: [usize; 3],
    lattices: &[(Lattice, BrickShape)],
    channels: usize,
    capacity: usize,
) -> Result<[usize; 3]> {
    let mut tile = shape;
    for (lattice, brick) in lattices {
        // Each step in bricks, along the dimension where it is longest.
        let strides = lattice.axes().map(|axis| {
            (0..3).map(|dim| axis[dim].abs() / brick.lengths()[dim] as f64).fold(0.0, f64::max)
        });
        // Steps that skip whole bricks get a tile each, or the bricks between them would be fetched.
        let skips = |axis: usize| strides[axis] > 1.0 && lattice.margin() == [0; 3];
        tile = from_fn(|axis| if skips(axis) { 1 } else { tile[axis] });
        let least = most_bricks(lattice, *brick, [1; 3]);
        check_room(least, capacity)?;
        // Under a wide tent, tiles must be wider still, or each brick would belong to very many.
        while most_bricks(lattice, *brick, tile) > capacity.min(MAX_TILE_BRICKS.max(8 * least)) {
            let span = |axis: usize| strides[axis] * (tile[axis] - 1) as f64;
            let longest = (0..3).max_by(|&a, &b| span(a).total_cmp(&span(b))).unwrap_or_default();
            tile[longest] = tile[longest].div_ceil(2);
        }
    }

    let tiles: usize = (0..3).map(|axis| shape[axis].div_ceil(tile[axis])).product();
    let entries: usize =
        lattices.iter().map(|(lattice, brick)| most_bricks(lattice, *brick, tile)).sum();
    check_size(entries.saturating_mul(tiles), lattices.len() * tiles, channels, shape)?;
    Ok(tile)
}

/// Refuses a read of which a single voxel needs more `bricks` than the cache's `capacity`.
pub(super) fn check_room(bricks: usize, capacity: usize) -> Result<()> {
    if bricks > capacity {
        return Err(Error::OverLimit(format!(
            "shrinking that far blends {bricks} bricks into each voxel, but the device cache holds \
             {capacity}; use a larger cache, or convert the image to get a pyramid"
        )));
    }
    Ok(())
}

/// Refuses a plan for crops of `shape` whose page tables, with so many `entries` for each channel,
/// are too large.
pub(super) fn check_size(
    entries: usize,
    tiles: usize,
    channels: usize,
    shape: [usize; 3],
) -> Result<()> {
    if entries.saturating_add(tiles * TILE_ENTRIES).saturating_mul(channels) > MAX_PLAN_ENTRIES {
        return Err(Error::OverLimit(format!(
            "crops of {shape:?} with these axes span too many bricks for one batch; \
             use smaller crops, shorter steps or a larger device cache"
        )));
    }
    Ok(())
}

/// The most bricks in the bounding box of a `tile` of the lattice, wherever it lies.
fn most_bricks(lattice: &Lattice, brick: BrickShape, tile: [usize; 3]) -> usize {
    let axes = lattice.axes();
    let along = |dim: usize| {
        let span: f64 = (0..3).map(|axis| axes[axis][dim].abs() * (tile[axis] - 1) as f64).sum();
        (span.ceil() as usize + 1 + 2 * lattice.margin()[dim] as usize)
            .div_ceil(brick.lengths()[dim])
            + 1
    };
    (0..3).map(along).fold(1, usize::saturating_mul)
}

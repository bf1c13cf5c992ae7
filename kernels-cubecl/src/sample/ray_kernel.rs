//! The device's side of sampling along rays.

use cubecl::prelude::*;

use super::{
    Checks,
    lattice::FRACTION_BITS,
    lookup::{BrickTable, Mode, Position, nearest, trilinear},
    rays::RAY_FRACTION_BITS,
};
use crate::{math::rounding::rounded, walk::Walk};

// A tile's record, in 32-bit words. It starts with its page table of 2 × 2 × 2 entries, and is
// followed by the record of its validity.
pub(super) const FILL_PAGE: usize = 8;
/// Where its pixels start: three words of position each, then three of step if it has several layers.
pub(super) const RAYS_START: usize = 9;
pub(super) const SHAPE: usize = 10;
pub(super) const OUTPUT_START: usize = 13;
pub(super) const BLENDS: usize = 14;
pub(super) const RECORD_WORDS: usize = 15;
/// What stands in place of a hole's position.
pub(super) const HOLE: u32 = u32::MAX;

/// The layers of the thickest tile, and the strides of the output.
#[derive(CubeType, CubeLaunch)]
pub(super) struct TileLayers {
    tile_layers: u32,
    slice_stride: u32,
    row_stride: u32,
}

/// A row of the walk is a layer of a tile.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn sample_ray_tiles<Stored: Numeric, Out: Numeric, Real: Float>(
    pool: &[Stored],
    records: &[u32],
    rays: &[u32],
    output: &mut [Out],
    sizes: TileLayers,
    walk: Walk,
    #[comptime] mode: Mode,
    #[define(Stored, Out, Real)] _types: [ElemType; 3],
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let layer = run.row % sizes.tile_layers;
        let record =
            (run.row / sizes.tile_layers) as usize * comptime!(RECORD_WORDS + mode.checks.words());
        let (layers, width) = (records[record + SHAPE], records[record + SHAPE + 2]);

        if layer < layers {
            let end = run.end.min(records[record + SHAPE + 1] * width);
            let table = BrickTable::new(record as u32, 4u32, 2u32, record + RECORD_WORDS, mode);
            let fill = records[record + FILL_PAGE] as usize * comptime!(mode.brick.voxels());
            let ray_words = select(layers > 1, 6u32, 3u32);
            let first = records[record + OUTPUT_START] + layer * sizes.slice_stride;

            for pixel in range_stepped(run.first, end, walk.lanes()) {
                let ray = (records[record + RAYS_START] + pixel * ray_words) as usize;
                let to = (first + pixel / width * (sizes.row_stride - width) + pixel) as usize;
                if rays[ray] == HOLE {
                    output[to] = if comptime!(mode.checks == Checks::None) {
                        rounded::<Stored, Out>(pool[fill])
                    } else {
                        table.rules.missing::<Out>(records)
                    };
                } else {
                    let at = Position {
                        z: coordinate(rays, ray, layer),
                        y: coordinate(rays, ray + 1, layer),
                        x: coordinate(rays, ray + 2, layer),
                    };
                    if records[record + BLENDS] == 0 {
                        output[to] = nearest::<Stored, Out>(pool, records, &table, &at);
                    } else if comptime!(mode.writes_floats) {
                        output[to] = rounded::<Real, Out>(trilinear::<Stored, Real>(
                            pool, records, &table, &at,
                        ));
                    }
                }
            }
        }
    }
}

/// One coordinate of a ray's position in `layer`. Negative steps work by wrapping.
#[cube]
fn coordinate(rays: &[u32], at: usize, layer: u32) -> u64 {
    let mut value = rays[at];
    if layer > 0 {
        value += rays[at + 3] * layer;
    }
    (value as u64) << comptime!((FRACTION_BITS - RAY_FRACTION_BITS) as u64)
}

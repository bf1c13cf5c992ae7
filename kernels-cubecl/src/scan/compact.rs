use cubecl::prelude::*;

use super::{
    needs,
    tile_status::{ScanPlan, TILE, TileStatus, first_item, worker_units},
};
use crate::{
    DeviceArray, Result, Scratch, Selection, Total,
    math::bits::pop_lowest,
    selection::{Selector, SelectorPlan},
    walk::plane,
};

/// A unit keeps a bit for each value, so a tile can be longer than a sum's.
const LONG_TILE: u32 = 4 * TILE;
/// With fewer long tiles than this, part of a large GPU would be idle.
const LEAST_LONG_TILES: usize = 256;

/// Lists the indices of the selected `values`, in order, at the start of `indices`. The total
/// counts them.
///
/// # Errors
///
/// If `indices` is not `u32` or shares memory with `values`, the selection does not suit their
/// type, or the scratch is too small.
pub fn compact(
    values: &DeviceArray,
    selection: Selection,
    indices: &DeviceArray,
    scratch: &mut Scratch,
) -> Result<Total> {
    indices.expect_u32("a compaction")?;
    indices.expect_apart("a compaction", values)?;
    let (client, len) = (values.client(), values.len());
    let SelectorPlan { arg: selector, width } = selection.plan(values)?;
    scratch.split(client, needs(len))?;
    let tile = if len / (LONG_TILE as usize) < LEAST_LONG_TILES { 2 * TILE } else { LONG_TILE };
    let ScanPlan { cubes, units, arg, total } = ScanPlan::new(client, len, tile, scratch)?;
    // SAFETY: the selector reads only the values that there are, each write is checked against the
    // capacity, and each tile has a status.
    unsafe {
        list_selected::launch_unchecked(
            client,
            cubes,
            units,
            width,
            values.arg(),
            selector,
            indices.arg(),
            indices.len() as u32,
            arg,
            tile / 32,
            values.element(),
        );
    }
    Ok(total.within(indices.len()))
}

#[cube(launch_unchecked)]
fn list_selected<T: Numeric, N: Size>(
    values: &[T],
    selector: Selector,
    indices: &mut [u32],
    capacity: u32,
    status: &mut TileStatus,
    #[comptime] tile_words: u32,
    #[define(T)] _element: ElemType,
) {
    let (plane_size, units) = (plane::size(), worker_units());
    let rounds = comptime!(tile_words / units);
    let mut held = Array::<u32>::new(comptime!(rounds as usize));
    loop {
        let tile = status.next_tile();
        if tile >= status.tiles {
            break;
        }
        let first = tile * tile_words + first_item(rounds);
        let mut own = 0u32;
        #[unroll(plane_size > 1)]
        for round in 0..rounds {
            let bits = selector.word::<T, N>(values, first + round * plane_size);
            held[round as usize] = bits;
            own += bits.count_ones();
        }

        let mut carry = status.before(tile, own as u64);
        #[unroll(plane_size > 1)]
        for round in 0..rounds {
            let mut bits = held[round as usize];
            let mut place = plane::advance(&mut carry, bits.count_ones());
            while bits != 0 && place < capacity {
                indices[place as usize] = 32 * (first + round * plane_size) + pop_lowest(&mut bits);
                place += 1;
            }
        }
        if status.is_single_round() {
            break;
        }
    }
}

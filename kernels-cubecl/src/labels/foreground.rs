use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Rank, Result, Scratch, Selection,
    histopyramid::{HistoPyramid, NONE},
    memory::F32,
    walk::{VoxelGrid, items, spread},
};

/// Draws `count` voxels that are not 0 from each sample of `mask`, uniformly and with replacement.
///
/// `randoms` are uniform. The result is `[N, rank, 1, 1, count]` of `f32`, with a channel for each
/// of ZYX or YX. A sample without such a voxel has −1.
///
/// # Errors
///
/// Unless there are `count` of `randoms` for each sample.
pub fn pick_foreground(
    mask: &DeviceArray,
    randoms: &[u32],
    count: usize,
    rank: Rank,
) -> Result<DeviceArray> {
    let (client, samples) = (mask.client(), mask.shape()[0]);
    if count.saturating_mul(samples) != randoms.len() {
        return Err(Error::Mismatch(format!("{} draws for {samples} samples", randoms.len())));
    }
    let places = DeviceArray::empty(client, F32, [samples, rank.get(), 1, 1, count])?;
    if places.is_empty() {
        return Ok(places);
    }
    let mut scratch = Scratch::new(client, HistoPyramid::selection_scratch_bytes(mask.len()))?;
    let pyramid = HistoPyramid::of_selection(mask, Selection::NonZero, &mut scratch)?;
    let drawn = pyramid.draw_many(&DeviceArray::upload_list(client, randoms)?, count)?;
    let (cubes, units) = spread(client, drawn.len());
    // SAFETY: each draw has `rank` places.
    unsafe {
        let (len, grid) = (drawn.len() as u32, VoxelGrid::arg(mask.shape(), rank));
        locate::launch_unchecked(
            client,
            cubes,
            units,
            drawn.arg(),
            places.arg(),
            grid,
            len,
            count as u32,
        );
    }
    Ok(places)
}

#[cube(launch_unchecked)]
fn locate(drawn: &[u32], places: &mut [f32], grid: VoxelGrid, len: u32, count: u32) {
    let rank = comptime!(grid.rank as u32);
    for at in items(len) {
        let exists = drawn[at as usize] != NONE;
        let place = grid.locate(select(exists, drawn[at as usize], 0u32));
        let last = (at / count * rank + comptime!(rank - 1)) * count + at % count;
        places[last as usize] = select(exists, place.x as f32, -1.0f32);
        places[(last - count) as usize] = select(exists, place.y as f32, -1.0f32);
        if comptime!(rank == 3) {
            places[(last - 2 * count) as usize] = select(exists, place.z as f32, -1.0f32);
        }
    }
}

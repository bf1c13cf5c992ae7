//! Thinning works on a bit for each voxel. A cube takes a channel, until nothing changes.

use cubecl::prelude::*;
use serde::{Deserialize, Serialize};

use super::{planar, topological};
use crate::{
    DeviceArray, Error, Result, Selection,
    math::bits::{low_bits, mask_words, window},
    memory::U8,
    walk::{Access, RowPieces, Walk, WalkPlan, cube, items, spread},
};

/// The rule by which thinning peels voxels off a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Thinning {
    /// Zhang and Suen (1984), in 2D. It erases squares of 2 × 2.
    ZhangSuen,
    /// Guo and Hall (1989), in 2D.
    GuoHall,
    /// Peels from each side in turn the voxels that end no line, and without which the components
    /// (26-connected), cavities and tunnels stay the same.
    Topological,
}

/// Thins `mask` by each of `methods` in turn, each until nothing changes. The result is a `u8`
/// mask.
///
/// # Errors
///
/// If a method for 2D images is given more than one slice.
pub fn thin(mask: &DeviceArray, methods: &[Thinning]) -> Result<DeviceArray> {
    let (client, shape, skeleton) = (mask.client(), mask.shape(), mask.empty_of(U8)?);
    if shape[2] > 1 && methods.iter().any(|&method| method != Thinning::Topological) {
        return Err(Error::Mismatch("Zhang-Suen and Guo-Hall thin only 2D images".into()));
    }
    if mask.is_empty() {
        return Ok(skeleton);
    }
    let flat = DeviceArray::list(client, mask_words(mask.len()))?;
    Selection::NonZero.pack(mask, &flat)?;
    let words = DeviceArray::list(client, RowPieces::count(shape))?;
    let (spare, channels) = (words.empty_like()?, mask.channels() as u32);
    let walk = WalkPlan::new(client, Access::Stream, mask.len() / shape[4], shape[4]);
    // SAFETY: each piece has a word in both lists, and a neighbour is read only if it exists.
    unsafe {
        let (cubes, units) = spread(client, words.len());
        align::launch_unchecked(
            client,
            cubes,
            units,
            flat.arg(),
            words.arg(),
            RowPieces::arg(shape),
        );
        for &method in methods {
            let ((cubes, units), pieces) =
                (cube::geometry(client, mask.channels()), RowPieces::arg(shape));
            peel::launch_unchecked(
                client,
                cubes,
                units,
                words.arg(),
                spare.arg(),
                pieces,
                channels,
                method,
            );
        }
        let (cubes, units, per_row) =
            (walk.cube_count(), walk.cube_dim(), shape[4].div_ceil(32) as u32);
        unpack::launch_unchecked(
            client,
            cubes,
            units,
            words.arg(),
            skeleton.arg(),
            per_row,
            walk.arg(),
        );
    }
    Ok(skeleton)
}

#[cube(launch_unchecked)]
fn align(flat: &[u32], words: &mut [u32], pieces: RowPieces) {
    for number in items(pieces.len) {
        let piece = pieces.locate(number);
        words[number as usize] =
            window(flat, piece.at) & low_bits((pieces.width - piece.x).min(32));
    }
}

#[cube(launch_unchecked)]
fn peel(
    words: &mut [u32],
    spare: &mut [u32],
    pieces: RowPieces,
    channels: u32,
    #[comptime] method: Thinning,
) {
    for channel in cube::tasks(channels) {
        let first = channel * pieces.per_channel();
        loop {
            let peeled = if comptime!(method == Thinning::Topological) {
                topological::peel_all_sides(words, spare, &pieces, first)
            } else {
                let peeled = planar::peel(&*words, spare, &pieces, first, method, false);
                cube::sync();
                peeled | planar::peel(&*spare, words, &pieces, first, method, true)
            };
            if !cube::any(peeled != 0) {
                break;
            }
        }
    }
}

#[cube(launch_unchecked)]
fn unpack(words: &[u32], mask: &mut [u8], per_row: u32, walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let word = words[(run.row * per_row + x / 32) as usize];
            mask[(run.offset + x) as usize] = ((word >> (x % 32)) & 1) as u8;
        }
    }
}

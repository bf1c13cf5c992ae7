//! The shape of tiles that suits a program and a device.

use std::array::from_fn;

use voxfeed_ops::{Device, loading::TiledProgram};

use crate::{Error, Result, tiling::memory_of};

/// Tiles grow until so many times their own voxels are read for them.
const GOOD_OVERHEAD: f64 = 1.3;
/// A larger tile would span the shares of several ranks, and lose much at a kill.
const MAX_SHARDS_ALONG: usize = 2;

/// The ZYX shape of tiles, which is a whole number of `shards` or a part of one along each axis.
///
/// It is the largest such within a `wanted` shape. Without one, it has little halo if the device has room.
pub(super) fn choose(
    program: &TiledProgram,
    shard: [usize; 3],
    wanted: Option<[usize; 3]>,
    device: &Device,
) -> Result<[usize; 3]> {
    let (whole, (largest, budget)) = (program.input().lengths(), memory_of(device));
    let too_large = |tile: [usize; 3]| {
        let tile = &tile[3 - program.input().rank()..];
        Error::OverLimit(format!(
            "a tile of {tile:?} with its halo is past the limit of 2^31 voxels, or too large for the device"
        ))
    };
    if let Some(wanted) = wanted {
        let tile =
            from_fn(|axis| match wanted[axis].min(whole[axis].next_multiple_of(shard[axis])) {
                side if side < shard[axis].min(whole[axis]) => side,
                side if side >= whole[axis] => side.next_multiple_of(shard[axis]),
                side => side / shard[axis] * shard[axis],
            });
        return program.cost_of(tile, largest).map(|_| tile).ok_or_else(|| too_large(wanted));
    }
    let voxels =
        |tile: [usize; 3]| (0..3).map(|axis| tile[axis].min(whole[axis]) as f64).product::<f64>();
    let fits = |tile| program.cost_of(tile, largest).is_some_and(|(_, bytes)| bytes <= budget);
    let overhead =
        |tile| program.cost_of(tile, largest).map(|(read, _)| voxels(read) / voxels(tile));
    let mut tile = shard;
    // Far below its halo, a smaller tile saves little memory and takes much more time.
    while !fits(tile) && overhead(tile).is_none_or(|it| it < 8.0) {
        let longest =
            (0..3).rev().max_by_key(|&axis| tile[axis].min(whole[axis])).unwrap_or_default();
        if tile[longest].min(whole[longest]) <= 16 {
            return overhead(tile).map(|_| tile).ok_or_else(|| too_large(tile));
        }
        tile[longest] = tile[longest].min(whole[longest]).div_ceil(2);
    }
    while tile.iter().zip(shard).all(|(&side, shard)| side >= shard)
        && overhead(tile).is_some_and(|it| it > GOOD_OVERHEAD)
    {
        let may_grow = |&axis: &usize| tile[axis] < whole[axis].min(MAX_SHARDS_ALONG * shard[axis]);
        let grown = (0..3)
            .rev()
            .filter(may_grow)
            .map(|axis| from_fn(|it| tile[it] << usize::from(it == axis)));
        match grown.filter(|&it| fits(it)).min_by(|&a, &b| {
            overhead(a).unwrap_or(f64::MAX).total_cmp(&overhead(b).unwrap_or(f64::MAX))
        }) {
            Some(grown) => tile = grown,
            None => break,
        }
    }
    Ok(tile)
}

//! A skeleton as a graph. A voxel's *links* are a bit for each neighbour, at `9z + 3y + x` of the
//! 3³ around it, and the middle bit if it is set itself.
//!
//! Two neighbours are not linked if a third voxel is nearer to both. So the corner of a staircase
//! is no junction, and components stay whole.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Rank, Result,
    math::bits::pop_lowest,
    memory::{U8, U32},
    walk::{VoxelGrid, items, spread},
};

const OWN: u32 = 1 << 13;

/// The voxels that are nearer to both the middle one and `neighbour` than these are to each other.
fn between(neighbour: u32) -> u32 {
    let square =
        |a: u32, b: u32| [1, 3, 9].map(|step| (a / step % 3).abs_diff(b / step % 3).pow(2));
    let distance = |a, b| square(a, b).iter().sum::<u32>();
    let is_between = |&other: &u32| {
        distance(other, 13).max(distance(other, neighbour)) < distance(13, neighbour)
    };
    (0..27).filter(is_between).map(|other| 1 << other).sum()
}

pub(super) fn links_of(skeleton: &DeviceArray, rank: Rank) -> Result<DeviceArray> {
    let (client, links) = (skeleton.client(), skeleton.empty_of(U32)?);
    let ((cubes, units), grid) =
        (spread(client, skeleton.len()), VoxelGrid::arg(skeleton.shape(), rank));
    // SAFETY: each voxel has a word, and a neighbour is read only if it exists.
    unsafe {
        link::launch_unchecked(
            client,
            cubes,
            units,
            skeleton.arg(),
            links.arg(),
            grid,
            skeleton.element(),
        )
    }
    Ok(links)
}

/// Removes each line of at most `length` voxels that leads from a free end to a junction. The
/// result is a `u8` mask.
///
/// # Errors
///
/// If the device has no room for five bytes for each voxel.
pub fn prune_spurs(skeleton: &DeviceArray, length: usize, rank: Rank) -> Result<DeviceArray> {
    let (client, links, pruned) =
        (skeleton.client(), links_of(skeleton, rank)?, skeleton.empty_of(U8)?);
    let ((cubes, units), grid) =
        (spread(client, skeleton.len()), VoxelGrid::arg(skeleton.shape(), rank));
    let length = length.min(skeleton.len()) as u32;
    // SAFETY: links lead only to voxels that exist.
    unsafe {
        prune::launch_unchecked(client, cubes, units, links.arg(), pruned.arg(), grid, length)
    }
    Ok(pruned)
}

#[cube(launch_unchecked)]
fn link<T: Numeric>(
    skeleton: &[T],
    links: &mut [u32],
    grid: VoxelGrid,
    #[define(T)] _element: ElemType,
) {
    for at in items(grid.len) {
        let mut linked = 0u32;
        if skeleton[at as usize] != T::from_int(0) {
            let place = grid.locate(at);
            let mut neighbourhood = 0u32;
            #[unroll]
            for bit in comptime!(9 * (3 - grid.rank as i32))..comptime!(9 * grid.rank as i32) {
                let (dz, dy, dx) = (bit / 9 - 1, bit / 3 % 3 - 1, bit % 3 - 1);
                let there = select(grid.has(&place, dz, dy, dx), grid.moved(at, dz, dy, dx), at);
                let is_set = there != at && skeleton[there as usize] != T::from_int(0);
                neighbourhood |= u32::cast_from(is_set) << bit as u32;
            }
            linked = neighbourhood | OWN;
            #[unroll]
            for bit in 0..27u32 {
                linked &= !(u32::cast_from(neighbourhood & comptime!(between(bit)) != 0) << bit);
            }
        }
        links[at as usize] = linked;
    }
}

/// The links of voxel `at` to others.
#[cube]
pub(super) fn exits(links: &[u32], at: u32) -> u32 {
    links[at as usize] & !OWN
}

/// Moves `at` along `exit`. Unless the line ends or forks there, `exit` becomes its next link.
/// It gives the number of links there.
#[cube]
pub(super) fn advance(links: &[u32], grid: &VoxelGrid, at: &mut u32, exit: &mut u32) -> u32 {
    let bit = *exit as i32;
    *at = grid.moved(*at, bit / 9 - 1, bit / 3 % 3 - 1, bit % 3 - 1);
    let there = exits(links, *at);
    if there.count_ones() == 2 {
        *exit = (there & !(1 << (26 - *exit))).trailing_zeros();
    }
    there.count_ones()
}

/// Each voxel decides for itself, by following its line both ways.
#[cube(launch_unchecked)]
fn prune(links: &[u32], pruned: &mut [u8], grid: VoxelGrid, length: u32) {
    for voxel in items(grid.len) {
        let mut pending = exits(links, voxel);
        let mut ends = u32::cast_from(pending.count_ones() == 1);
        let mut junctions = 0u32;
        let mut voxels = 1u32;
        pending = select(pending.count_ones() > 2, 0, pending);
        while pending != 0 {
            let mut at = voxel;
            let mut exit = pop_lowest(&mut pending);
            let mut degree = 2u32;
            while degree == 2 && voxels <= length {
                degree = advance(links, &grid, &mut at, &mut exit);
                voxels += u32::cast_from(degree <= 2);
            }
            ends += u32::cast_from(degree == 1);
            junctions += u32::cast_from(degree > 2);
        }
        let is_spur = ends == 1 && junctions == 1 && voxels <= length;
        pruned[voxel as usize] = u8::cast_from(links[voxel as usize] != 0 && !is_spur);
    }
}

//! The components that have a seed, as a mask.

use cubecl::prelude::*;

use super::Labelling;
use crate::{
    DeviceArray, Rank, Result, clear,
    memory::U8,
    walk::{Access, VoxelGrid, Walk, WalkPlan, items, spread},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Seeds {
    /// The voxels above 1.
    Strong,
    /// The outermost voxels in so many axes. The mask is then inverted.
    Edge(Rank),
}

/// A `u8` mask of the components of `values` that hold one of the `seeds`.
pub(crate) fn seeded(
    values: &DeviceArray,
    labelling: Labelling,
    seeds: Seeds,
) -> Result<DeviceArray> {
    let (client, labels) = (values.client(), labelling.launch_alone(values)?.labels);
    let (flags, mask) = (values.empty_of(U8)?, values.empty_of(U8)?);
    if values.is_empty() {
        return Ok(mask);
    }
    clear(&flags);
    let (cubes, units) = spread(client, values.len());
    let grid = VoxelGrid::arg(
        values.shape(),
        if let Seeds::Edge(rank) = seeds { rank } else { Rank::Three },
    );
    let walk =
        WalkPlan::new(client, Access::Stream, values.channels(), values.len() / values.channels());
    // SAFETY: no channel has more components than voxels, so each has a flag.
    unsafe {
        let (element, values) = (values.element(), values.arg());
        mark::launch_unchecked(
            client,
            cubes,
            units,
            values,
            labels.arg(),
            flags.arg(),
            grid,
            seeds,
            element,
        );
        let (cubes, units, is_inverted) =
            (walk.cube_count(), walk.cube_dim(), seeds != Seeds::Strong);
        keep::launch_unchecked(
            client,
            cubes,
            units,
            labels.arg(),
            flags.arg(),
            mask.arg(),
            walk.arg(),
            is_inverted,
        );
    }
    Ok(mask)
}

#[cube(launch_unchecked)]
fn mark<T: Numeric>(
    values: &[T],
    labels: &[u32],
    flags: &mut [u8],
    grid: VoxelGrid,
    #[comptime] seeds: Seeds,
    #[define(T)] _element: ElemType,
) {
    for at in items(grid.len) {
        let place = grid.locate(at);
        let is_seed = if comptime!(seeds == Seeds::Strong) {
            values[at as usize] > T::from_int(1)
        } else {
            grid.is_near_edge(&place, 1u32)
        };
        if is_seed {
            let id = labels[at as usize];
            if id != 0 {
                flags[(place.channel * grid.channel_len + id - 1) as usize] = 1u8;
            }
        }
    }
}

#[cube(launch_unchecked)]
fn keep(labels: &[u32], flags: &[u8], mask: &mut [u8], walk: Walk, #[comptime] is_inverted: bool) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let id = labels[(run.offset + column) as usize];
            let is_kept = flags[(run.offset + id.max(1) - 1) as usize] as u32 & id.min(1);
            mask[(run.offset + column) as usize] =
                (is_kept ^ comptime!(u32::from(is_inverted))) as u8;
        }
    }
}

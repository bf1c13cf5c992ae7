//! The kernel of a convolution and of its transpose: the product of staged patches and weights.

use cubecl::prelude::*;

use super::{
    block::{Block, Layout, Zyx},
    fragments::{GROUP, LANES, PIECE, Piece, SIDE, Sums, lane, load, multiply_add, roles, warp},
    patch::Patch,
    steps::Steps,
};
use crate::{
    math::rounding::{rounded, rounded_lanes},
    walk::items,
};

/// How a cube's warps share its outputs, and the shared memory that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Blocking {
    /// The fragments of voxels that each warp takes.
    pub rows: usize,
    /// The groups of channels that each warp takes.
    pub groups: usize,
    /// The warps that take the same voxels, and different channels.
    pub abreast: usize,
    /// In pieces.
    pub capacity: usize,
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Work {
    tile: Block,
    /// The tiles of one sample.
    grid: Block,
    phases: Block,
    output: Layout,
    /// The cubes that share a tile's channels.
    channel_blocks: u32,
    /// The cubes that share a tile's phases: one for each, or one for all if there is only one chunk.
    turns: u32,
    chunks: u32,
    chunks_of_part: u32,
    part_len: u32,
}

/// Cubes that read the same patch are neighbours, and so find it in the cache.
#[cube(launch_unchecked)]
pub(super) fn multiply<T: Float, I: Int, O: Float, N: Size, M: Size>(
    input: &[Vector<I, N>],
    weights: &[Piece],
    bias: &[f32],
    output: &mut [Vector<O, M>],
    patch: &Patch,
    steps: &Steps,
    work: &Work,
    #[comptime] blocking: Blocking,
    #[define(T, I, O)] _elements: [ElemType; 3],
) {
    let (roles, job) = (roles(), CUBE_POS_X / work.channel_blocks);
    let (sample, cell) = work.grid.split(job / work.turns);
    let (origin, first_phase) = (cell.times(&work.tile.extent), job % work.turns);
    let first_chunk = CUBE_POS_Y * work.chunks_of_part;
    let step_len =
        work.channel_blocks * comptime!((blocking.abreast * blocking.groups) as u32 * 2 * LANES);

    let mut planes = Shared::<[Piece]>::new_aligned_slice(blocking.capacity, 16usize);
    let mut slots = Array::<u32>::new(comptime!(blocking.rows * roles));
    for role in 0..roles {
        #[unroll]
        for row in 0..blocking.rows {
            let voxel =
                first_voxel(role, blocking) + comptime!((row * SIDE) as u32) + lane(role) % 16;
            let plane = lane(role) / 16;
            slots[row * roles + role] = patch.slot(&work.tile, voxel) + plane * patch.pitch;
        }
    }

    for phase in range_stepped(first_phase, work.phases.len, work.turns) {
        let (first_step, end_step) = (steps.first_of(phase), steps.first_of(phase + 1));
        let mut sums = start_from(bias, work, blocking);
        for chunk in first_chunk..(first_chunk + work.chunks_of_part).min(work.chunks) {
            if phase == first_phase {
                sync_cube();
                patch.stage::<I, N>(input, sample, &origin, chunk, planes.as_mut_slice());
            }
            // Weights come from global memory, so each step asks for those of the next.
            let mut at = (chunk * steps.len + first_step) * step_len;
            let mut ahead = fetch(weights, at, work, blocking);
            let mut offset = steps.offset(first_step);
            if phase == first_phase {
                sync_cube();
            }
            for step in first_step..end_step {
                at += step_len;
                let (next, next_offset) =
                    (fetch(weights, at, work, blocking), steps.offset(step + 1));
                add_step::<T>(planes.as_slice(), &slots, offset, &ahead, &mut sums, blocking);
                for entry in 0..comptime!(2 * blocking.groups * roles) {
                    ahead[entry] = next[entry];
                }
                offset = next_offset;
            }
        }
        store::<O, M>(&sums, output, sample, &origin, phase, work, blocking);
    }
}

/// The first of the tile's voxels that a role's warp takes.
#[cube]
fn first_voxel(role: usize, #[comptime] blocking: Blocking) -> u32 {
    warp(role) / comptime!(blocking.abreast as u32) * comptime!((blocking.rows * SIDE) as u32)
}

/// The first group of channels that a role's warp takes.
#[cube]
fn first_group(role: usize, work: &Work, #[comptime] blocking: Blocking) -> u32 {
    let abreast = comptime!(blocking.abreast as u32);
    (CUBE_POS_X % work.channel_blocks * abreast + warp(role) % abreast)
        * comptime!(blocking.groups as u32)
}

/// Sums of `[row, group, quarter of the group, role]`. Only those of the first part hold the bias.
#[cube]
fn start_from(bias: &[f32], work: &Work, #[comptime] blocking: Blocking) -> Array<Sums> {
    let roles = roles();
    let mut sums = Array::<Sums>::new(comptime!(blocking.rows * blocking.groups * 4 * roles));
    for role in 0..roles {
        let first =
            first_group(role, work, blocking) as usize * GROUP + lane(role) as usize % 4 * PIECE;
        #[unroll]
        for column in 0..comptime!(4 * blocking.groups) {
            let mut start = Sums::new(0f32);
            #[unroll]
            for at in 0..4usize {
                let own = bias[first + comptime!(column / 4 * GROUP + column % 4 * 2 + at % 2)];
                start.insert(at, select(CUBE_POS_Y == 0, own, 0f32));
            }
            #[unroll]
            for row in 0..blocking.rows {
                sums[(row * 4 * blocking.groups + column) * roles + role] = start;
            }
        }
    }
    sums
}

/// A warp's fragments of the step whose weights start `at`, one for each half of its groups.
#[cube]
fn fetch(weights: &[Piece], at: u32, work: &Work, #[comptime] blocking: Blocking) -> Array<Piece> {
    let roles = roles();
    let mut halves = Array::<Piece>::new(comptime!(2 * blocking.groups * roles));
    for role in 0..roles {
        let first = (at + first_group(role, work, blocking) * 2 * LANES + lane(role)) as usize;
        #[unroll]
        for half in 0..comptime!(2 * blocking.groups) {
            halves[half * roles + role] = weights[first + comptime!(half * LANES as usize)];
        }
    }
    halves
}

#[cube]
fn add_step<T: Float>(
    planes: &[Piece],
    slots: &Array<u32>,
    offset: u32,
    weights: &Array<Piece>,
    sums: &mut Array<Sums>,
    #[comptime] blocking: Blocking,
) {
    let roles = roles();
    let mut rows = Array::<u32>::new(roles);
    let mut inputs = Array::<Piece>::new(roles);
    #[unroll]
    for row in 0..blocking.rows {
        for role in 0..roles {
            rows[role] = slots[row * roles + role] + offset;
        }
        load::<T>(planes, &rows, false, &mut inputs, 0usize);
        #[unroll]
        for half in 0..comptime!(2 * blocking.groups) {
            let first = comptime!(row * 4 * blocking.groups + 2 * half);
            multiply_add::<T>(&inputs, weights, half, sums, first);
        }
    }
}

/// Rounds and writes the sums of the voxels and channels that exist.
#[cube]
fn store<O: Float, M: Size>(
    sums: &Array<Sums>,
    output: &mut [Vector<O, M>],
    sample: u32,
    origin: &Zyx,
    phase: u32,
    work: &Work,
    #[comptime] blocking: Blocking,
) {
    let (roles, size) = (roles(), output.vector_size());
    let (shift, of_piece) = (work.phases.locate(phase), comptime!(PIECE / size));
    for role in 0..roles {
        let first = (first_group(role, work, blocking) * 4 + lane(role) % 4) * of_piece as u32;
        #[unroll]
        for line in 0..comptime!(2 * blocking.rows) {
            let voxel = first_voxel(role, blocking) + comptime!(8 * line as u32) + lane(role) / 4;
            let place =
                work.tile.locate(voxel).plus(origin).times(&work.phases.extent).plus(&shift);
            if (voxel < work.tile.len) & place.is_within(&work.output.extent) {
                let start = CUBE_POS_Y * work.part_len + work.output.index(sample, &place);
                #[unroll]
                for vector in 0..comptime!(blocking.groups * of_piece) {
                    let mut values = Vector::<f32, M>::empty();
                    #[unroll]
                    for at in 0..size {
                        let own = comptime!(vector * size + at);
                        let pair = sums[(line / 2 * 4 * blocking.groups + own / 2) * roles + role];
                        values.insert(at, pair.extract(line % 2 * 2 + own % 2));
                    }
                    let at = first + comptime!((vector + vector / of_piece * 3 * of_piece) as u32);
                    if at < work.output.vectors {
                        output[(start + at) as usize] = rounded_lanes::<O, M>(values);
                    }
                }
            }
        }
    }
}

#[cube(launch_unchecked)]
pub(super) fn add_parts<T: Float>(
    sums: &[f32],
    output: &mut [T],
    len: u32,
    parts: u32,
    #[define(T)] _element: ElemType,
) {
    for at in items(len) {
        output[at as usize] = rounded::<f32, T>(total(sums, at, len, parts));
    }
}

/// The sum of element `at` of so many `parts` of `len` each.
#[cube]
pub(super) fn total(sums: &[f32], at: u32, len: u32, parts: u32) -> f32 {
    let mut total = 0f32;
    for part in 0..parts {
        total += sums[(part * len + at) as usize];
    }
    total
}

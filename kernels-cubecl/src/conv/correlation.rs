//! The kernels of the parameters' gradients: the input, correlated with the output's gradient.

use cubecl::prelude::*;

use super::{
    block::Block,
    fragments::{
        GROUP, LANES, Piece, SIDE, Sums, UNITS, WARPS, lane, load, multiply_add, roles, warp,
    },
    patch::Patch,
    product::total,
    steps::Steps,
};
use crate::{math::rounding::rounded, walk::items};

/// A cube takes one chunk of the input's channels and one group of the output's, over a part of the
/// tiles. Its warps share the chunk's steps, and the very last multiplies by ones, for the bias.
#[cube(launch_unchecked)]
pub(super) fn correlate<T: Float, I: Int, N: Size>(
    input: &[Vector<I, N>],
    factors: &[Piece],
    output: &mut [Sums],
    patch: &Patch,
    factors_patch: &Patch,
    steps: &Steps,
    tile: &Block,
    grid: &Block,
    tiles: u32,
    groups: u32,
    factors_start: u32,
    #[comptime] of_warp: usize,
    #[comptime] capacity: usize,
    #[define(T, I)] _elements: [ElemType; 2],
) {
    let (roles, chunk, group) = (roles(), CUBE_POS_X / groups, CUBE_POS_X % groups);
    let ones = Piece::new(u32::reinterpret(Vector::<T, Const<2>>::new(T::from_int(1))));
    let mut planes = Shared::<[Piece]>::new_aligned_slice(capacity, 16usize);
    let mut offsets = Array::<u32>::new(comptime!(of_warp * roles));
    let mut sums = Array::<Sums>::new(comptime!(of_warp * 4 * roles));
    for role in 0..roles {
        #[unroll]
        for own in 0..of_warp {
            let step = warp(role) * of_warp as u32 + own as u32;
            offsets[own * roles + role] = steps.offset(step) + lane(role) / 8 % 2 * patch.pitch;
            #[unroll]
            for column in 0..4usize {
                sums[(4 * own + column) * roles + role] = Sums::new(0f32);
            }
        }
    }

    for number in range_stepped(CUBE_POS_Y, tiles, CUBE_COUNT_Y) {
        let (sample, cell) = grid.split(number);
        let origin = cell.times(&tile.extent);
        sync_cube();
        patch.stage::<I, N>(input, sample, &origin, chunk, planes.as_mut_slice());
        let behind = &mut planes[factors_start as usize..capacity];
        factors_patch.stage::<u32, Const<4>>(factors, sample, &origin, group, behind);
        sync_cube();
        for first in range_stepped(0, tile.len, SIDE as u32) {
            let mut rows = Array::<u32>::new(roles);
            let mut slots = Array::<u32>::new(roles);
            let mut halves = Array::<Piece>::new(comptime!(2 * roles));
            #[unroll]
            for half in 0..2usize {
                for role in 0..roles {
                    let plane = 2 * half as u32 + lane(role) / 16;
                    rows[role] =
                        factors_start + plane * factors_patch.pitch + first + lane(role) % 16;
                }
                load::<T>(planes.as_slice(), &rows, true, &mut halves, half);
            }
            for role in 0..roles {
                slots[role] = patch.slot(tile, first + lane(role) / 16 * 8 + lane(role) % 8);
            }
            #[unroll]
            for own in 0..of_warp {
                for role in 0..roles {
                    rows[role] = slots[role] + offsets[own * roles + role];
                }
                let mut left = Array::<Piece>::new(roles);
                load::<T>(planes.as_slice(), &rows, true, &mut left, 0usize);
                if comptime!(own + 1 == of_warp) {
                    for role in 0..roles {
                        left[role] = select(warp(role) == WARPS - 1, ones, left[role]);
                    }
                }
                #[unroll]
                for half in 0..2usize {
                    multiply_add::<T>(
                        &left,
                        &halves,
                        half,
                        &mut sums,
                        comptime!(4 * own + 2 * half),
                    );
                }
            }
        }
    }

    let cube = (CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X) as usize;
    for role in 0..roles {
        #[unroll]
        for at in 0..comptime!(4 * of_warp) {
            let unit = UNIT_POS_X as usize + role;
            output[(cube * 4 * of_warp + at) * UNITS as usize + unit] = sums[at * roles + role];
        }
    }
}

/// Adds up the parts, which lie as the registers held them, and puts each total in its place.
#[cube(launch_unchecked)]
pub(super) fn finish<T: Float>(
    sums: &[f32],
    weights: &mut [T],
    bias: &mut [T],
    steps: &Steps,
    len: u32,
    parts: u32,
    outputs: u32,
    of_warp: u32,
    #[define(T)] _element: ElemType,
) {
    let groups = outputs.div_ceil(GROUP as u32);
    for item in items(len) {
        let (at, unit, register) = (item % 4, item / 4 % UNITS, item / (4 * UNITS));
        let (lane, own, cube) = (unit % LANES, register / 4 % of_warp, register / 4 / of_warp);
        let (chunk, step) = (cube / groups, unit / LANES * of_warp + own);
        let column = at / 2 * 8 + lane / 4;
        let output = cube % groups * GROUP as u32 + register % 4 * 8 + lane % 4 * 2 + at % 2;
        let weight = steps.weight(chunk, step, column);
        let is_weight = (step < steps.len) & (weight < steps.weights());
        let is_bias = (step + 1 == WARPS * of_warp) & (chunk == 0) & (column == 0);
        if (output < outputs) & (is_weight | is_bias) {
            let gradient = rounded::<f32, T>(total(sums, item, len, parts));
            if is_bias {
                bias[output as usize] = gradient;
            } else {
                weights[(output * steps.weights() + weight) as usize] = gradient;
            }
        }
    }
}

//! Convolutions and their transposes. Each is also the other's gradient with respect to its input.

use std::array::from_fn;

use cubecl::prelude::*;

use super::{
    block::{Block, Layout},
    fragments::{
        GROUP, LANES, PIECE, Piece, SIDE, Sums, WARPS, cube_dim, expect_multipliable, lane, load,
        multiply_add, roles, warp,
    },
    patch::Patch,
    plan::{Operand, Tile, capacity, fragment_cycles, multiprocessors},
    steps::{StepList, Steps},
    weights::Parameters,
    window::{Stencil, Window},
};
use crate::{
    DeviceArray, Error, Result, StridedArray,
    memory::F32,
    walk::{items, spread},
};

/// The convolution of `input`, channels-last and of its type.
///
/// `weights` are `[out, in, z, y, x]`, and `bias` is `[1, out, 1, 1, 1]`. Each is `f32`, `f16` or
/// `bf16`, and the weights are rounded to the input's type.
///
/// # Errors
///
/// If the device cannot multiply the input's type, the window is not [covered](Window::is_covered),
/// or the shapes do not fit each other.
pub fn convolve(
    input: &StridedArray,
    weights: &StridedArray,
    bias: Option<&StridedArray>,
    window: Window,
) -> Result<StridedArray> {
    let ([_, _, extent @ ..], parameters) =
        (input.shape(), Parameters { weights: weights.clone(), bias });
    expect_multipliable(input.client(), input.element())?;
    let extent = window.checked_extent(extent)?;
    parameters.check(input, window.size)?;
    launch(&Operand::under(input, window)?, &parameters, extent)
}

/// The transposed convolution of `input`, with `extent` voxels, channels-last and of its type.
///
/// `weights` are `[in, out, z, y, x]`, and all else is as for [`convolve`]. With a convolution's own
/// weights and no bias, it takes the gradient of that one's output to the gradient of its input.
///
/// # Errors
///
/// As for [`convolve`], and if a convolution of `extent` would not have the extent of `input`.
pub fn convolve_transposed(
    input: &StridedArray,
    weights: &StridedArray,
    bias: Option<&StridedArray>,
    window: Window,
    extent: [usize; 3],
) -> Result<StridedArray> {
    expect_multipliable(input.client(), input.element())?;
    let (needed, [_, _, found @ ..]) = (window.checked_extent(extent)?, input.shape());
    if needed != found {
        return Err(Error::Mismatch(format!(
            "a transposed convolution to {extent:?} needs an input of {needed:?}, not {found:?}"
        )));
    }
    let swapped = |[a, b, z, y, x]: [usize; 5]| [b, a, z, y, x];
    let (shape, strides) = (swapped(weights.shape()), swapped(weights.strides()));
    let weights = StridedArray::new(weights.storage().clone(), shape, strides)?;
    let parameters = Parameters { weights, bias };
    parameters.check(input, window.size)?;
    launch(&Operand::new(input, Stencil::transposed(window))?, &parameters, extent)
}

/// How a cube's warps share its outputs, and the shared memory that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Team {
    /// The fragments of voxels that each warp takes.
    rows: usize,
    /// The groups of channels that each warp takes.
    groups: usize,
    /// The warps that take the same voxels, and different channels.
    abreast: usize,
    /// In pieces.
    capacity: usize,
}

impl Team {
    /// The more a warp takes, the more often it uses each fragment that it loads. But a patch with
    /// a stride, or of many columns, only fits under half as many voxels.
    fn new(operand: &Operand, groups: usize) -> Self {
        let is_strided = operand.columns.is_none() && operand.stencil.stride != [1; 3];
        let is_bulky = is_strided || operand.chunk_sizes()[0] > 8;
        let (rows, groups, abreast) = match (is_bulky, groups % 4) {
            (false, 0 | 2) => (4, 2, 1),
            (false, _) => (4, 1, 1),
            (true, 0) => (4, 2, 2),
            (true, 2) => (4, 1, 2),
            (true, _) => (2, 1, 1),
        };
        Self { rows, groups, abreast, capacity: capacity(operand.array.client()) }
    }

    fn voxels(&self) -> usize {
        WARPS as usize / self.abreast * self.rows * SIDE
    }

    /// Roughly a multiprocessor's cycles for one chunk of a tile.
    fn cost(&self, operand: &Operand, tile: &Tile) -> Option<usize> {
        let phases = operand.stencil.phases.iter().product::<usize>();
        let steps = (operand.stencil.taps.len() * tile.pieces / 2).div_ceil(phases);
        let step = WARPS as usize * (self.rows * fragment_cycles(tile) + 8 * self.groups);
        let staged = operand.staged(tile);
        (staged <= self.capacity).then_some(steps * step + staged / 2 + 400)
    }
}

fn launch(operand: &Operand, parameters: &Parameters, extent: [usize; 3]) -> Result<StridedArray> {
    let (client, element) = (operand.array.client(), operand.array.element());
    let (samples, channels) = (operand.array.shape()[0], parameters.outputs());
    let shape = [samples, channels, extent[0], extent[1], extent[2]];
    let output = StridedArray::channels_last(client, element, shape)?;
    if output.is_empty() {
        return Ok(output);
    }
    let (groups, phases) = (channels.div_ceil(GROUP), operand.stencil.phases);
    let of_phase = from_fn(|axis| extent[axis].div_ceil(phases[axis]));
    let mut team = Team::new(operand, groups);
    let tile = operand.best_tile(of_phase, team.voxels(), |tile| team.cost(operand, tile));
    team.capacity = team.capacity.min(operand.staged(&tile).next_multiple_of(512));
    let (steps, chunks) = (StepList::new(operand, &tile), operand.chunks(&tile));
    let packed = parameters.pack(&steps, chunks, element)?;

    let (grid, teams) = (tile.grid(of_phase), groups / (team.groups * team.abreast));
    let cubes = samples * teams * grid.iter().chain(&phases).product::<usize>();
    // Few cubes would leave the GPU idle, so several then take a part of each sum.
    let chunks_of_part = chunks.div_ceil((2 * multiprocessors(client) / cubes).max(1)).max(1);
    let parts = chunks.div_ceil(chunks_of_part).max(1);
    let len = output.storage().len();
    let sums = match parts {
        1 => output.storage().clone(),
        _ => DeviceArray::empty(client, F32, [1, 1, 1, parts, len])?,
    };
    let vector = if channels.is_multiple_of(PIECE) { PIECE } else { 1 };
    let (input_element, input_vector, input) = operand.vectors();
    let work = WorkLaunch::new(
        Block::arg(tile.extent),
        Block::arg(grid),
        Block::arg(phases),
        Layout::arg(shape, output.strides(), vector),
        teams as u32,
        chunks as u32,
        chunks_of_part as u32,
        (len / vector) as u32,
    );
    // SAFETY: staging and storing check each voxel and channel against its array. The patch fits the
    // team's capacity, and the weights have every step and group, and one step more.
    unsafe {
        multiply::launch_unchecked(
            client,
            CubeCount::Static(cubes as u32, parts as u32, 1),
            cube_dim(client),
            input_vector,
            vector,
            input,
            packed.weights.words(),
            packed.bias.arg(),
            sums.arg(),
            operand.patch_arg(&tile),
            steps.arg(),
            work,
            team,
            [element, input_element, sums.element()],
        );
    }
    if parts > 1 {
        let ((cubes, units), total) = (spread(client, len), output.storage().arg());
        let (len, parts) = (len as u32, parts as u32);
        // SAFETY: each part is as long as the output.
        unsafe {
            add_parts::launch_unchecked(
                client,
                cubes,
                units,
                sums.arg(),
                total,
                len,
                parts,
                element,
            )
        };
    }
    Ok(output)
}

#[derive(CubeType, CubeLaunch)]
struct Work {
    tile: Block,
    /// The tiles of one sample.
    grid: Block,
    phases: Block,
    output: Layout,
    /// The cubes that share a tile's channels.
    teams: u32,
    chunks: u32,
    chunks_of_part: u32,
    part_len: u32,
}

/// A cube computes some channels of one phase of a tile. Cubes that read the same patch are
/// neighbours, and so find it in the cache.
#[cube(launch_unchecked)]
fn multiply<T: Float, I: Int, O: Float, N: Size, M: Size>(
    input: &[Vector<I, N>],
    weights: &[Piece],
    bias: &[f32],
    output: &mut [Vector<O, M>],
    patch: &Patch,
    steps: &Steps,
    work: &Work,
    #[comptime] team: Team,
    #[define(T, I, O)] _elements: [ElemType; 3],
) {
    let (roles, job, part) = (roles(), CUBE_POS_X / work.teams, CUBE_POS_Y);
    let (tile, phase) = work.phases.split(job);
    let (sample, cell) = work.grid.split(tile);
    let origin = cell.times(&work.tile.extent);
    let phase_number = job - tile * work.phases.len;
    let (first_step, end_step) = (steps.first_of(phase_number), steps.first_of(phase_number + 1));
    let step_len = work.teams * comptime!((team.abreast * team.groups) as u32 * 2 * LANES);

    let mut planes = Shared::<[Piece]>::new_aligned_slice(team.capacity, 16usize);
    let mut slots = Array::<u32>::new(comptime!(team.rows * roles));
    let mut sums = Array::<Sums>::new(comptime!(team.rows * team.groups * 4 * roles));
    for role in 0..roles {
        let (voxel, group) = share(role, work, team);
        #[unroll]
        for row in 0..team.rows {
            let own = voxel + comptime!((row * SIDE) as u32) + lane(role) % 16;
            slots[row * roles + role] = patch.slot(&work.tile, own) + lane(role) / 16 * patch.pitch;
        }
        #[unroll]
        for column in 0..comptime!(4 * team.groups) {
            let channel = (group as usize + column / 4) * GROUP + lane(role) as usize % 4 * PIECE;
            let mut start = Sums::new(0f32);
            #[unroll]
            for at in 0..4usize {
                start.insert(at, select(part == 0, bias[channel + column % 4 * 2 + at % 2], 0f32));
            }
            #[unroll]
            for row in 0..team.rows {
                sums[(row * 4 * team.groups + column) * roles + role] = start;
            }
        }
    }

    let first_chunk = part * work.chunks_of_part;
    for chunk in first_chunk..(first_chunk + work.chunks_of_part).min(work.chunks) {
        // Weights come from global memory, so each step asks for those of the next.
        let mut at = (chunk * steps.len + first_step) * step_len;
        let mut ahead = fetch(weights, at, work, team);
        let mut offset = steps.offset(first_step);
        sync_cube();
        patch.stage::<I, N>(input, sample, &origin, chunk, planes.as_mut_slice());
        sync_cube();
        for step in first_step..end_step {
            at += step_len;
            let (next, next_offset) = (fetch(weights, at, work, team), steps.offset(step + 1));
            #[unroll]
            for row in 0..team.rows {
                let mut rows = Array::<u32>::new(roles);
                for role in 0..roles {
                    rows[role] = slots[row * roles + role] + offset;
                }
                let mut left = Array::<Piece>::new(roles);
                load::<T>(planes.as_slice(), &rows, false, &mut left, 0usize);
                #[unroll]
                for half in 0..comptime!(2 * team.groups) {
                    let first = comptime!(row * 4 * team.groups + 2 * half);
                    multiply_add::<T>(&left, &ahead, half, &mut sums, first);
                }
            }
            #[unroll]
            for half in 0..comptime!(2 * team.groups) {
                for role in 0..roles {
                    ahead[half * roles + role] = next[half * roles + role];
                }
            }
            offset = next_offset;
        }
    }

    let size = output.vector_size();
    for role in 0..roles {
        let (first_voxel, first_group) = share(role, work, team);
        #[unroll]
        for line in 0..comptime!(2 * team.rows) {
            let voxel = first_voxel + comptime!(8 * line as u32) + lane(role) / 4;
            let place =
                work.tile.locate(voxel).plus(&origin).times(&work.phases.extent).plus(&phase);
            if (voxel < work.tile.len) & place.is_within(&work.output.extent) {
                let start = part * work.part_len + work.output.index(sample, &place);
                #[unroll]
                for vector in 0..comptime!(team.groups * PIECE / size) {
                    let mut values = Vector::<f32, M>::empty();
                    #[unroll]
                    for at in 0..size {
                        let own = comptime!(vector * size + at);
                        let pair = sums[(line / 2 * 4 * team.groups + own / 2) * roles + role];
                        values.insert(at, pair.extract(line % 2 * 2 + own % 2));
                    }
                    let group = first_group + comptime!((vector * size / PIECE) as u32);
                    let piece = group * 4 + lane(role) % 4;
                    let at = piece * comptime!((PIECE / size) as u32)
                        + comptime!((vector % (PIECE / size)) as u32);
                    if at < work.output.vectors {
                        output[(start + at) as usize] = Vector::cast_from(values);
                    }
                }
            }
        }
    }
}

/// The first voxel of the tile and the first group of channels that a role's warp takes.
#[cube]
fn share(role: usize, work: &Work, #[comptime] team: Team) -> (u32, u32) {
    let (warp, abreast) = (warp(role), comptime!(team.abreast as u32));
    let place = CUBE_POS_X % work.teams * abreast + warp % abreast;
    (warp / abreast * comptime!((team.rows * SIDE) as u32), place * comptime!(team.groups as u32))
}

/// A warp's fragments of the step whose weights start `at`, one for each half of its groups.
#[cube]
fn fetch(weights: &[Piece], at: u32, work: &Work, #[comptime] team: Team) -> Array<Piece> {
    let roles = roles();
    let mut halves = Array::<Piece>::new(comptime!(2 * team.groups * roles));
    #[unroll]
    for half in 0..comptime!(2 * team.groups) {
        for role in 0..roles {
            let (_, group) = share(role, work, team);
            let first = (at + group * 2 * LANES + lane(role)) as usize;
            halves[half * roles + role] = weights[first + comptime!(half * LANES as usize)];
        }
    }
    halves
}

#[cube(launch_unchecked)]
fn add_parts<T: Float>(
    sums: &[f32],
    output: &mut [T],
    len: u32,
    parts: u32,
    #[define(T)] _element: ElemType,
) {
    for at in items(len) {
        output[at as usize] = T::cast_from(total(sums, at, len, parts));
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

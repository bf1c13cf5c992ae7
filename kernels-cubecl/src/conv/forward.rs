//! Convolutions and their transposes. Each is also the other's gradient with respect to its input.

use std::array::from_fn;

use cubecl::prelude::*;

use super::{
    block::{Block, Layout},
    fragments::{GROUP, PIECE, SIDE, WARPS, cube_dim, expect_multipliable},
    plan::{CAPACITY_STEP, Operand, Tile, capacity, fragment_cycles, multiprocessors},
    product::{Blocking, WorkLaunch, add_parts, multiply},
    steps::StepList,
    weights::Parameters,
    window::{Stencil, Window},
};
use crate::{DeviceArray, Error, Result, StridedArray, memory::F32, walk::spread};

/// Four cubes with so much shared memory fit an H100's multiprocessor.
const SHARED_BYTES: usize = 48 << 10;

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

impl Blocking {
    /// The more a warp takes, the more often it uses each fragment that it loads. But a patch with
    /// a stride, or of many columns, only fits under fewer voxels. And a short sum mostly waits for
    /// memory, which more warps with fewer registers each hide better.
    fn new(operand: &Operand, groups: usize) -> Self {
        let is_strided = operand.columns.is_none() && operand.stencil.stride != [1; 3];
        let is_bulky = is_strided || operand.chunk_sizes()[0] > 8;
        let is_short = operand.channels * operand.stencil.taps.len() <= 4 * SIDE;
        let (rows, groups, abreast) = match (is_bulky, groups % 4) {
            (false, 1 | 3) if is_short => (2, 1, 1),
            (false, 0 | 2) => (4, 2, 1),
            (false, _) => (4, 1, 1),
            (true, 0) => (4, 2, 2),
            (true, 2) => (2, 1, 2),
            (true, _) => (2, 1, 1),
        };
        Self { rows, groups, abreast, capacity: capacity(operand.array.client(), SHARED_BYTES) }
    }

    fn voxels(&self) -> usize {
        WARPS as usize / self.abreast * self.rows * SIDE
    }

    /// Roughly a multiprocessor's cycles for one chunk of a tile.
    fn cost(&self, operand: &Operand, tile: &Tile) -> Option<usize> {
        let steps = operand.stencil.taps.len() * tile.pieces / 2;
        let step = WARPS as usize * (self.rows * fragment_cycles(tile) + 8 * self.groups);
        let staged = operand.staged(tile);
        (staged <= self.capacity)
            .then_some(steps * step + turns(operand, tile) * (staged / 2 + 400))
    }
}

/// The cubes that share a tile's phases. One takes all if it can keep the whole patch staged.
fn turns(operand: &Operand, tile: &Tile) -> usize {
    if operand.chunks(tile) > 1 { operand.stencil.phases.iter().product() } else { 1 }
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
    let mut blocking = Blocking::new(operand, groups);
    let tile = operand.best_tile(of_phase, blocking.voxels(), |tile| blocking.cost(operand, tile));
    blocking.capacity =
        blocking.capacity.min(operand.staged(&tile).next_multiple_of(CAPACITY_STEP));
    let (steps, chunks) = (StepList::new(operand, &tile), operand.chunks(&tile));
    let packed = parameters.pack(&steps, chunks, element)?;

    let (grid, channel_blocks) =
        (tile.grid(of_phase), groups / (blocking.groups * blocking.abreast));
    let cubes = samples * channel_blocks * turns(operand, &tile) * grid.iter().product::<usize>();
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
        channel_blocks as u32,
        turns(operand, &tile) as u32,
        chunks as u32,
        chunks_of_part as u32,
        (len / vector) as u32,
    );
    // SAFETY: staging and storing check each voxel and channel against its array. The patch fits the
    // capacity, and the weights have every step and group, and one step more.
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
            blocking,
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

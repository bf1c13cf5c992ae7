//! The gradients of a convolution's weights and bias, which are sums over all voxels.

use cubecl::prelude::*;

use super::{
    block::Block,
    correlation::{correlate, finish},
    fragments::{GROUP, PIECE, SIDE, WARPS, cube_dim, expect_multipliable},
    plan::{CAPACITY_STEP, Operand, Tile, capacity, fragment_cycles, multiprocessors},
    steps::StepList,
    weights::expect_parameter_type,
    window::{Stencil, Window},
};
use crate::{DeviceArray, Error, Result, StridedArray, memory::F32, walk::spread};

/// A warp has registers for the sums of so many steps.
const MAX_STEPS_OF_WARP: usize = 7;
const MAX_TILE_VOXELS: usize = 512;
/// What the cubes on one multiprocessor share.
const SHARED_BYTES: usize = 160 << 10;

/// The gradients of a convolution's parameters.
#[derive(Clone, Debug)]
pub struct Gradients {
    /// `[out, in, z, y, x]`.
    pub weights: DeviceArray,
    /// `[1, out, 1, 1, 1]`.
    pub bias: DeviceArray,
}

/// The gradients of the parameters of [`convolve`](super::convolve), as `element`, which is `f32`,
/// `f16` or `bf16`.
///
/// For a transposed convolution, swap the two arrays, and take the bias's from [`channel_sums`].
///
/// An infinity or a NaN in `input` may reach the gradient of any weight of its channel, also from a
/// voxel at the edge that no window holds.
///
/// # Errors
///
/// If the device cannot multiply the input's type, the window is not [covered](Window::is_covered),
/// or `output_gradient` does not have the type, the samples and the extent of the convolution.
pub fn parameter_gradients(
    input: &StridedArray,
    output_gradient: &StridedArray,
    window: Window,
    element: ElemType,
) -> Result<Gradients> {
    let (client, [samples, inputs, extent @ ..]) = (input.client(), input.shape());
    expect_multipliable(client, input.element())?;
    expect_parameter_type(element)?;
    output_gradient.storage().expect_on("a convolution", client)?;
    let ([depth, height, width], outputs) =
        (window.checked_extent(extent)?, output_gradient.shape()[1]);
    let needed = ([samples, outputs, depth, height, width], input.element());
    let found = (output_gradient.shape(), output_gradient.element());
    if found != needed {
        return Err(Error::Mismatch(format!(
            "the output's gradient must be {:?} of {}, not {:?} of {}",
            needed.0, needed.1, found.0, found.1
        )));
    }
    let [z, y, x] = window.size;
    let gradients = Gradients {
        weights: DeviceArray::empty(client, element, [outputs, inputs, z, y, x])?,
        bias: DeviceArray::empty(client, element, [1, outputs, 1, 1, 1])?,
    };
    if outputs > 0 {
        let factors = Operand::new(output_gradient, Stencil::direct(Window::POINT))?;
        launch(&Operand::under(input, window)?, &factors, &gradients)?;
    }
    Ok(gradients)
}

/// The sum of each channel of `array`, as `[1, C, 1, 1, 1]` of `element`.
///
/// # Errors
///
/// If the device cannot multiply the array's type, or `element` is not `f32`, `f16` or `bf16`.
pub fn channel_sums(array: &StridedArray, element: ElemType) -> Result<DeviceArray> {
    let [samples, _, depth, height, width] = array.shape();
    // They are the gradient of the bias of a convolution without any input channel.
    let shape = [samples, 0, depth, height, width];
    let nothing = StridedArray::new(array.storage().clone(), shape, [0; 5])?;
    if array.is_empty() {
        expect_multipliable(array.client(), array.element())?;
        expect_parameter_type(element)?;
        let zeros = DeviceArray::empty(array.client(), element, [1, array.shape()[1], 1, 1, 1])?;
        crate::clear(&zeros);
        return Ok(zeros);
    }
    Ok(parameter_gradients(&nothing, array, Window::POINT, element)?.bias)
}

/// `factors` is the output's gradient.
fn launch(operand: &Operand, factors: &Operand, gradients: &Gradients) -> Result<()> {
    let (client, [samples, _, extent @ ..]) = (operand.array.client(), factors.array.shape());
    let of_factors = |tile: &Tile| Tile { pieces: GROUP / PIECE, ..*tile };
    let staged = |tile: &Tile| operand.staged(tile) + factors.staged(&of_factors(tile));
    // One step more than the weights need gives the bias's gradient.
    let of_warp = |tile: &Tile| operand.stencil.taps.len() * tile.pieces / 2 / WARPS as usize + 1;
    // The sums of a large window leave registers for only two cubes on a multiprocessor.
    let resident = if operand.stencil.taps.len() > 16 { 2 } else { 4 };
    let most = capacity(client, SHARED_BYTES / resident);
    // Roughly a multiprocessor's cycles for one chunk of a tile.
    let cost = |tile: &Tile| {
        let fragment = WARPS as usize * (of_warp(tile) * fragment_cycles(tile) + 8);
        (staged(tile) <= most && of_warp(tile) <= MAX_STEPS_OF_WARP)
            .then(|| tile.voxels().div_ceil(SIDE) * fragment + staged(tile) / 2 + 400)
    };
    let tile = operand.best_tile(extent, MAX_TILE_VOXELS, cost);
    let (steps, grid) = (StepList::new(operand, &tile), tile.grid(extent));

    let tiles = samples * grid.iter().product::<usize>();
    let (chunks, groups) = (operand.chunks(&tile).max(1), factors.channels.div_ceil(GROUP));
    let parts = (resident * multiprocessors(client) / (chunks * groups)).min(tiles).max(1);
    let shape = [parts, chunks, groups, of_warp(&tile), WARPS as usize * SIDE * GROUP];
    let sums = DeviceArray::empty(client, F32, shape)?;
    let (input_element, input_vector, input) = operand.vectors();
    // SAFETY: staging checks each voxel and channel against its array, and both patches fit the
    // capacity. Each cube has its own sums, and the list has spare steps for the last warp.
    unsafe {
        correlate::launch_unchecked(
            client,
            CubeCount::Static((chunks * groups) as u32, parts as u32, 1),
            cube_dim(client),
            input_vector,
            input,
            factors.array.storage().words(),
            sums.arg(),
            operand.patch_arg(&tile),
            factors.patch_arg(&of_factors(&tile)),
            steps.arg(),
            Block::arg(tile.extent),
            Block::arg(grid),
            tiles as u32,
            groups as u32,
            operand.staged(&tile) as u32,
            of_warp(&tile),
            most.min(staged(&tile).next_multiple_of(CAPACITY_STEP)),
            [operand.array.element(), input_element],
        );
    }
    let len = sums.len() / parts;
    let (cubes, units) = spread(client, len);
    // SAFETY: it reads each part, and writes only the weights and biases that exist.
    unsafe {
        finish::launch_unchecked(
            client,
            cubes,
            units,
            sums.arg(),
            gradients.weights.arg(),
            gradients.bias.arg(),
            steps.arg(),
            len as u32,
            parts as u32,
            factors.channels as u32,
            of_warp(&tile) as u32,
            gradients.weights.element(),
        );
    }
    Ok(())
}

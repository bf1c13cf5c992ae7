//! Rounds a layer's weights, and lays them out as the fragments that each step multiplies by.

use cubecl::prelude::*;

use super::{
    block::{Block, Layout},
    fragments::{GROUP, LANES, PIECE, SIDE, is_half},
    steps::{StepList, Steps},
};
use crate::{
    DeviceArray, Error, Result, StridedArray,
    math::rounding::rounded_lanes,
    memory::F32,
    walk::{items, spread},
};

/// A layer's parameters, with the weights as `[out, in, z, y, x]`.
pub(super) struct Parameters<'a> {
    pub weights: StridedArray,
    pub bias: Option<&'a StridedArray>,
}

pub(super) struct Packed {
    /// `[chunk, step, group, half of the group, lane]` of pieces, with zeros where there is no weight.
    pub weights: DeviceArray,
    /// An `f32` for each channel of each group.
    pub bias: DeviceArray,
}

pub(super) fn expect_parameter_type(element: ElemType) -> Result<()> {
    if element != F32 && !is_half(element) {
        return Err(Error::WrongType { kernel: "a convolution's parameter", found: element });
    }
    Ok(())
}

impl Parameters<'_> {
    pub fn outputs(&self) -> usize {
        self.weights.shape()[0]
    }

    pub fn check(&self, input: &StridedArray, size: [usize; 3]) -> Result<()> {
        for array in [Some(&self.weights), self.bias].into_iter().flatten() {
            array.storage().expect_on("a convolution", input.client())?;
            expect_parameter_type(array.element())?;
        }
        let ([outputs, inputs, taps @ ..], channels) = (self.weights.shape(), input.shape()[1]);
        if (inputs, taps) != (channels, size) {
            return Err(Error::Mismatch(format!(
                "the weights are for {inputs} input channels and a window of {taps:?}, not \
                 {channels} and {size:?}"
            )));
        }
        match self.bias.map(StridedArray::shape) {
            Some(shape) if shape != [1, outputs, 1, 1, 1] => Err(Error::Mismatch(format!(
                "the bias must be [1, {outputs}, 1, 1, 1], not {shape:?}"
            ))),
            _ => Ok(()),
        }
    }

    /// One more step follows the last, for a kernel that reads ahead.
    pub fn pack(&self, steps: &StepList, chunks: usize, element: ElemType) -> Result<Packed> {
        let (weights, bias) = (&self.weights, self.bias.unwrap_or(&self.weights));
        let (client, [outputs, _, size @ ..]) = (weights.client(), weights.shape());
        let (groups, count) = (outputs.div_ceil(GROUP), chunks * steps.len + 1);
        let packed = Packed {
            weights: DeviceArray::empty(client, element, [1, count, groups, GROUP, SIDE])?,
            bias: DeviceArray::empty(client, F32, [1, 1, 1, groups, GROUP])?,
        };
        let (cubes, units) = spread(client, packed.weights.len() / PIECE);
        // SAFETY: it reads only weights and biases that exist, and both outputs have whole groups.
        unsafe {
            pack::launch_unchecked(
                client,
                cubes,
                units,
                weights.storage().arg(),
                bias.storage().arg(),
                packed.weights.arg(),
                packed.bias.arg(),
                Layout::arg(weights.shape(), weights.strides(), 1),
                Block::arg(size),
                steps.arg(),
                outputs as u32,
                self.bias.map_or(0, |_| outputs as u32),
                bias.strides()[1] as u32,
                count as u32,
                [weights.element(), bias.element(), element],
            );
        }
        Ok(packed)
    }
}

#[cube(launch_unchecked)]
fn pack<W: Float, B: Float, T: Float>(
    weights: &[W],
    bias: &[B],
    fragments: &mut [Vector<T, Const<PIECE>>],
    padded_bias: &mut [f32],
    layout: &Layout,
    window: &Block,
    steps: &Steps,
    outputs: u32,
    biases: u32,
    bias_stride: u32,
    count: u32,
    #[define(W, B, T)] _elements: [ElemType; 3],
) {
    let groups = outputs.div_ceil(GROUP as u32);
    for item in items(count * groups * 2 * LANES) {
        let (lane, half, rest) = (item % LANES, item / LANES % 2, item / (2 * LANES));
        let (group, chunk, step) =
            (rest % groups, rest / groups / steps.len, rest / groups % steps.len);
        let mut values = Vector::<f32, Const<PIECE>>::new(0f32);
        #[unroll]
        for at in 0..PIECE as u32 {
            // The channels are dealt out so that each lane ends up with the sums of 8 neighbours.
            let channel = lane / 8 * 8 + 4 * half + at / 4 * 2 + lane / 4 % 2;
            let output = group * GROUP as u32 + channel;
            let weight = steps.weight(chunk, step, at / 2 % 2 * 8 + lane % 4 * 2 + at % 2);
            if (output < outputs) & (weight < steps.weights()) {
                let (input, tap) = window.split(weight);
                let index = layout.index(output, &tap) + input * layout.channel_stride;
                values.insert(at as usize, f32::cast_from(weights[index as usize]));
            }
        }
        fragments[item as usize] = rounded_lanes::<T, Const<PIECE>>(values);
        if item < biases {
            padded_bias[item as usize] = f32::cast_from(bias[(item * bias_stride) as usize]);
        } else if item < groups * GROUP as u32 {
            padded_bias[item as usize] = 0f32;
        }
    }
}

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    walk::{Access, Walk, WalkPlan},
};

/// A copy of `input`, of any type, in which each sample has its marked ZYX axes reversed.
pub fn flip(input: &DeviceArray, axes: &[[bool; 3]]) -> Result<DeviceArray> {
    let client = input.client();
    let axes = input.per_sample(axes.iter().map(|axes| axes.map(u32::from)))?;
    let output = DeviceArray::empty(client, input.element(), input.shape())?;
    if input.is_empty() {
        return Ok(output);
    }
    let [_, channels, depth, height, width] = input.shape().map(|length| length as u32);
    let walk = WalkPlan::new(client, Access::Stream, input.len() / width as usize, width as usize);
    // SAFETY: both arrays have the walk's shape, a reversed index stays on its axis, and there
    // are three flags per sample.
    unsafe {
        reverse_axes::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            input.arg(),
            output.arg(),
            axes,
            channels,
            depth,
            height,
            width,
            walk.arg(),
            input.element(),
        );
    }
    Ok(output)
}

#[cube(launch_unchecked)]
fn reverse_axes<T: Numeric>(
    input: &[T],
    output: &mut [T],
    axes: &[u32],
    channels: u32,
    depth: u32,
    height: u32,
    width: u32,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let channel = run.row / (depth * height);
        let flags = 3 * (channel / channels) as usize;
        let z = reverse_if(axes[flags], run.row / height % depth, depth);
        let y = reverse_if(axes[flags + 1], run.row % height, height);
        let reverse_x = axes[flags + 2];
        let source = ((channel * depth + z) * height + y) * width;
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            output[(run.offset + x) as usize] =
                input[(source + reverse_if(reverse_x, x, width)) as usize];
        }
    }
}

#[cube]
fn reverse_if(flag: u32, index: u32, length: u32) -> u32 {
    select(flag != 0, length - 1 - index, index)
}

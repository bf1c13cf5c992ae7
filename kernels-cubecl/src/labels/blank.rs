use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    DeviceArray, Result,
    memory::F32,
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// A copy of `values`, of any type, with 0 wherever `mask` is not 0.
///
/// # Errors
///
/// Unless `mask` is `f32`, and has the same shape or differs only in having one channel.
pub fn blank(values: &DeviceArray, mask: &DeviceArray) -> Result<DeviceArray> {
    let (client, [samples, channels, depth, height, width]) = (values.client(), values.shape());
    let own_channels = if mask.shape()[1] == 1 { 1 } else { channels };
    mask.expect_exactly("a mask", client, F32, [samples, own_channels, depth, height, width])?;
    let (output, len) = (values.empty_like()?, depth * height * width);
    if values.is_empty() {
        return Ok(output);
    }
    let lanes = vector_size(client, len);
    let walk = WalkPlan::new(client, Access::Stream, values.channels(), len / lanes);
    // SAFETY: the walk covers `values`, and each of its rows has one in the mask.
    unsafe {
        erase::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            lanes,
            values.arg(),
            mask.arg(),
            output.arg(),
            (channels / own_channels) as u32,
            (len / lanes) as u32,
            walk.arg(),
            values.element(),
        );
    }
    Ok(output)
}

#[cube(launch_unchecked)]
fn erase<T: Numeric, N: Size>(
    values: &[Vector<T, N>],
    mask: &[Vector<f32, N>],
    output: &mut [Vector<T, N>],
    channels_per_mask: FastDivmod<u32>,
    columns: u32,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let start = channels_per_mask.div(run.row) * columns;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = (run.offset + column) as usize;
            let is_kept = mask[(start + column) as usize].equal(&Vector::new(0.0f32));
            output[at] = select_many(is_kept, values[at], Vector::new(T::from_int(0)));
        }
    }
}

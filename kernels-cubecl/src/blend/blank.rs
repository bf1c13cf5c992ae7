use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    math::{missing::is_present, rounding::rounded},
    memory::F32,
    walk::{items, spread},
};

/// Makes `result` NaN, or for integers 0, wherever no channel of `guide` counts. A value counts if
/// it is present and, where the guide `is_mask`, not 0. A guide of one slice holds for all slices.
///
/// # Errors
///
/// Unless both have one sample, and `guide` is `f32` with the lengths of `result` or of its slices.
pub fn blank_unless(result: &DeviceArray, guide: &DeviceArray, is_mask: bool) -> Result<()> {
    let (client, [_, channels, depth, height, width]) = (result.client(), result.shape());
    let ([_, guides, slices, ..], len) = (guide.shape(), depth * height * width);
    let slices = if slices == 1 { 1 } else { depth };
    result.expect_shape("blanking", [1, channels, depth, height, width])?;
    guide.expect_exactly("blanking", client, F32, [1, guides, slices, height, width])?;
    result.expect_apart("blanking", guide)?;
    if result.is_empty() {
        return Ok(());
    }
    let mark = if matches!(result.element(), ElemType::Float(_)) { f32::NAN } else { 0.0 };
    let [len, channels, guide_len, guides] =
        [len, channels, slices * height * width, guides].map(|it| it as u32);
    let (cubes, units) = spread(client, len as usize);
    // SAFETY: each array has so many channels of so many voxels.
    unsafe {
        blank_voxels::launch_unchecked(
            client,
            cubes,
            units,
            result.arg(),
            guide.arg(),
            len,
            channels,
            guide_len,
            guides,
            mark,
            is_mask,
            result.element(),
        );
    }
    Ok(())
}

#[cube(launch_unchecked)]
fn blank_voxels<T: Numeric>(
    result: &mut [T],
    guide: &[f32],
    len: u32,
    channels: u32,
    guide_len: u32,
    guides: u32,
    mark: f32,
    #[comptime] is_mask: bool,
    #[define(T)] _element: ElemType,
) {
    for at in items(len) {
        let mut in_guide = at;
        if at >= guide_len {
            in_guide = at % guide_len;
        }
        let mut counts = false;
        for channel in 0..guides {
            let value = guide[(channel * guide_len + in_guide) as usize];
            counts = counts || is_present::<f32>(value) && (comptime!(!is_mask) || value != 0.0);
        }
        if !counts {
            for channel in 0..channels {
                result[(channel * len + at) as usize] = rounded::<f32, T>(mark);
            }
        }
    }
}

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    math::missing::is_present,
    memory::{F32, U32},
    walk::{Lines, items, spread},
};

/// More steps than any array has.
const FAR: u32 = u32::MAX - 1;

/// A copy of `voxels` in which each missing one has the value of the nearest that is present, by
/// steps along the axes. So a filter sees no edge at a hole. A channel without any gets zeros.
///
/// # Errors
///
/// If `voxels` is not `f32`.
pub fn stand_in(voxels: &DeviceArray) -> Result<DeviceArray> {
    stand_in_at(voxels, voxels)
}

/// A copy of `voxels`, of any type, in which each that is missing in `holes` has the value of the
/// nearest that is not, by steps along the axes.
///
/// # Errors
///
/// Unless `holes` is `f32` of the same shape.
pub fn stand_in_at(voxels: &DeviceArray, holes: &DeviceArray) -> Result<DeviceArray> {
    holes.expect_exactly("a stand-in", voxels.client(), F32, voxels.shape())?;
    let (client, filled, steps) = (voxels.client(), voxels.empty_like()?, voxels.empty_of(U32)?);
    if voxels.is_empty() {
        return Ok(filled);
    }
    for axis in [2, 1, 0].into_iter().filter(|&axis| axis == 2 || voxels.shape()[2 + axis] > 1) {
        let (lines, count) = Lines::arg(voxels.shape(), axis);
        let ((cubes, units), is_first) = (spread(client, count), axis == 2);
        let (from, to) = (voxels.arg(), filled.arg());
        // SAFETY: the lines cover the four arrays, which have one shape.
        unsafe {
            carry::launch_unchecked(
                client,
                cubes,
                units,
                from,
                holes.arg(),
                to,
                steps.arg(),
                lines,
                is_first,
                voxels.element(),
            );
        }
    }
    Ok(filled)
}

/// Carries the nearest value along each line, there and back. `steps` says how far each has come.
#[cube(launch_unchecked)]
fn carry<T: Numeric>(
    voxels: &[T],
    holes: &[f32],
    filled: &mut [T],
    steps: &mut [u32],
    lines: Lines,
    #[comptime] is_first: bool,
    #[define(T)] _element: ElemType,
) {
    for line in items(lines.count) {
        let first = lines.first(line);
        let mut value = T::from_int(0);
        let mut reach = FAR.runtime();
        #[unroll]
        for way in 0..2usize {
            for step in 0..lines.length {
                let index = if comptime!(way == 0) { step } else { lines.length - 1 - step };
                let at = (first + index * lines.stride) as usize;
                let (own, own_steps) = if comptime!(is_first && way == 0) {
                    (voxels[at], select(is_present::<f32>(holes[at]), 0u32, FAR))
                } else {
                    (filled[at], steps[at])
                };
                reach = (reach + 1).min(FAR);
                value = select(own_steps <= reach && own_steps < FAR, own, value);
                reach = reach.min(own_steps);
                filled[at] = value;
                steps[at] = reach;
            }
        }
    }
}

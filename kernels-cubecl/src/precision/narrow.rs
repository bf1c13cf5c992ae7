use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    math::rounding::bf16_bits,
    memory::{BF16, F16},
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// A float type of 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Half {
    /// IEEE's half precision, whose largest finite value is 65,504.
    F16,
    /// IEEE's half precision, where a value beyond its range becomes its largest and not infinity.
    ClampedF16,
    /// The `bfloat16` type, which has the range of `f32`.
    BF16,
}

/// A copy of `voxels` in which each is rounded to the nearest `half`, ties to even.
///
/// # Errors
///
/// If `voxels` is not `f32`.
pub fn narrow(voxels: &DeviceArray, half: Half) -> Result<DeviceArray> {
    voxels.expect_f32("narrowing")?;
    let client = voxels.client();
    let element = if half == Half::BF16 { BF16 } else { F16 };
    let output = DeviceArray::empty(client, element, voxels.shape())?;
    if voxels.is_empty() {
        return Ok(output);
    }
    let vector = vector_size(client, voxels.len());
    let walk = WalkPlan::new(client, Access::Stream, 1, voxels.len() / vector);
    let (cubes, units, from, to) = (walk.cube_count(), walk.cube_dim(), voxels.arg(), output.arg());
    // SAFETY: the walk covers exactly both arrays.
    unsafe {
        if half == Half::BF16 {
            to_bf16::launch_unchecked(client, cubes, units, vector, from, to, walk.arg());
        } else {
            let clamps = half == Half::ClampedF16;
            to_f16::launch_unchecked(client, cubes, units, vector, from, to, walk.arg(), clamps);
        }
    }
    Ok(output)
}

#[cube(launch_unchecked)]
fn to_f16<N: Size>(
    voxels: &[Vector<f32, N>],
    output: &mut [Vector<half::f16, N>],
    walk: Walk,
    #[comptime] clamps: bool,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for at in range_stepped(run.first, run.end, walk.lanes()) {
            let mut value = voxels[at as usize];
            if clamps {
                let most = Vector::new(comptime!(half::f16::MAX.to_f32()));
                value = select_many(value.greater_than(&most), most, value);
                value = select_many(value.less_than(&-most), -most, value);
            }
            output[at as usize] = Vector::cast_from(value);
        }
    }
}

/// Rounds in integers, because most processors have no instruction for it.
#[cube(launch_unchecked)]
fn to_bf16<N: Size>(voxels: &[Vector<u32, N>], output: &mut [Vector<u16, N>], walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for at in range_stepped(run.first, run.end, walk.lanes()) {
            output[at as usize] = bf16_bits::<N>(voxels[at as usize]);
        }
    }
}

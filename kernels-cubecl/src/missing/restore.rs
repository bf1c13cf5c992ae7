use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    DeviceArray, Result,
    math::rounding::rounded,
    memory::F32,
    pointwise::{Lanes, Voxels, Width, are_present},
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// A copy of `made` that is NaN, or for integers 0, wherever `source` is missing.
///
/// Their channels may differ in number. They then form as many equal groups as can be, and a voxel
/// is missing in its whole group.
///
/// # Errors
///
/// Unless `source` is `f32`, and differs from `made` at most in its channels.
pub fn restore(made: &DeviceArray, source: &DeviceArray) -> Result<DeviceArray> {
    let (client, [samples, channels, depth, height, width]) = (made.client(), made.shape());
    let own = source.shape()[1].max(1);
    source.expect_exactly(
        "a source of missing voxels",
        client,
        F32,
        [samples, own, depth, height, width],
    )?;
    let (output, len) = (made.empty_like()?, depth * height * width);
    if made.is_empty() {
        return Ok(output);
    }
    let divides_both =
        |groups: &usize| channels.is_multiple_of(*groups) && own.is_multiple_of(*groups);
    let groups = (1..=own).rfind(divides_both).unwrap_or(1);
    let lanes = vector_size(client, len);
    let walk = WalkPlan::new(client, Access::Stream, made.channels(), len / lanes);
    let mark = if matches!(made.element(), ElemType::Float(_)) { f32::NAN } else { 0.0 };
    // SAFETY: the walk covers `made`, and each of its rows has a group of rows in `source`.
    unsafe {
        mark_missing::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            lanes,
            made.arg(),
            source.arg(),
            output.arg(),
            (channels / groups) as u32,
            (own / groups) as u32,
            (len / lanes) as u32,
            mark,
            walk.arg(),
            made.element(),
        );
    }
    Ok(output)
}

#[cube(launch_unchecked)]
fn mark_missing<T: Numeric>(
    _width: Width,
    made: &[Vector<T, Lanes>],
    source: &[Voxels],
    output: &mut [Vector<T, Lanes>],
    made_per_group: FastDivmod<u32>,
    sources_per_group: u32,
    columns: u32,
    mark: f32,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let first = made_per_group.div(run.row) * sources_per_group;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let mut value = made[(run.offset + column) as usize];
            for row in first..first + sources_per_group {
                let is_kept = are_present(source[(row * columns + column) as usize]);
                value = select_many(is_kept, value, Vector::new(rounded::<f32, T>(mark)));
            }
            output[(run.offset + column) as usize] = value;
        }
    }
}

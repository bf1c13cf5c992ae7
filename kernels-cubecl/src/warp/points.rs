use cubecl::prelude::*;

use super::{
    Route,
    parameters::StageParameters,
    trace::{DeviceRoute, position_of, to_fixed, to_float},
};
use crate::{
    DeviceArray, Rank, Result,
    walk::{Access, Walk, WalkPlan},
};

const MAX_COORDINATE: f32 = (1 << 30) as f32;

impl Route {
    /// Takes `f32` points from the route's output to its input, whatever the borders. To move
    /// points along with an image, use the route of the inverse stages.
    ///
    /// The last axis holds ZYX or YX. A point with a NaN, or beyond ±2^30, stays as it is.
    ///
    /// # Errors
    ///
    /// Unless `points` is `f32` with a last axis of 2 or 3, and the route and its `fields` fit the
    /// batch.
    pub fn follow(&self, points: &DeviceArray, fields: &[DeviceArray]) -> Result<DeviceArray> {
        let (client, [samples, channels, depth, height, rank]) = (points.client(), points.shape());
        points.expect_f32("moving points")?;
        let rank = Rank::new(rank)?;
        let output = points.empty_like()?;
        if points.is_empty() {
            return Ok(output);
        }
        let route = self.arg(client, samples, fields)?;
        let walk = WalkPlan::new(client, Access::March, samples, channels * depth * height);
        // SAFETY: the walk has a column for each point of `rank` coordinates, and `arg` has checked the route.
        unsafe {
            let (count, dim) = (walk.cube_count(), walk.cube_dim());
            follow::launch_unchecked(
                client,
                count,
                dim,
                points.arg(),
                output.arg(),
                route,
                walk.arg(),
                rank.get(),
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn follow(
    points: &[f32],
    output: &mut [f32],
    route: &DeviceRoute,
    walk: Walk,
    #[comptime] rank: usize,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for point in range_stepped(run.first, run.end, walk.lanes()) {
            let at = (run.offset + point) as usize * rank;
            let mut position = position_of(0u32, 0u32, 0u32);
            let mut is_valid = true;
            #[unroll]
            for axis in 0..rank {
                let coordinate = points[at + axis];
                is_valid = is_valid && coordinate.abs() <= MAX_COORDINATE;
                position[comptime!(3 - rank + axis)] =
                    to_fixed(select(is_valid, coordinate, 0.0f32));
            }
            #[unroll]
            for stage in 0..route.stages.len() {
                let parameters = StageParameters::of(&route.stages[stage], &route.words, run.row);
                route.stages[stage].follow(&parameters, run.row, &mut position, false);
            }
            #[unroll]
            for axis in 0..rank {
                let moved = to_float(position[comptime!(3 - rank + axis)]);
                output[at + axis] = select(is_valid, moved, points[at + axis]);
            }
        }
    }
}

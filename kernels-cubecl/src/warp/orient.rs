//! Turns resampled vectors and tensors by a route's Jacobian. A matrix here is nine numbers, row by row.

use cubecl::prelude::*;

use super::{
    Route,
    parameters::StageParameters,
    trace::{
        DeviceRoute, DeviceStage, DisplacementField, ONE, StageKind, copy_of, on_voxel,
        position_of, to_float,
    },
};
use crate::{
    DeviceArray, Rank, Result,
    math::symmetric::entry,
    walk::{Access, Rows, Walk, WalkPlan},
};

/// How a field of vectors responds when space is stretched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// Each vector is the way between two points, and moves as they do.
    Tangent,
    /// Each vector stays perpendicular to its surface, and keeps its length.
    Normal,
    /// Each voxel has a symmetric tensor of derivatives, as its upper triangle.
    Tensor,
}

impl Direction {
    /// The number of channels that one vector or tensor has.
    pub fn components(self, rank: Rank) -> usize {
        self.components_in(rank.get())
    }

    fn components_in(self, rank: usize) -> usize {
        if self == Self::Tensor { rank * (rank + 1) / 2 } else { rank }
    }
}

impl Route {
    /// Turns vectors or tensors in `rank` axes that the route has resampled. A sample may have
    /// several, one after another.
    ///
    /// # Errors
    ///
    /// Unless `vectors` is `f32` with whole vectors in the route's output shape, and the route and
    /// its `fields` fit the batch.
    pub fn orient(
        &self,
        vectors: &DeviceArray,
        fields: &[DeviceArray],
        direction: Direction,
        rank: Rank,
    ) -> Result<DeviceArray> {
        let (client, [samples, channels, ..]) = (vectors.client(), vectors.shape());
        let [depth, height, width] = self.output();
        vectors.expect_f32("turning vectors")?;

        let groups = channels / direction.components(rank);
        let channels = groups * direction.components(rank);
        vectors.expect_shape("turning vectors", [samples, channels, depth, height, width])?;
        let output = vectors.empty_like()?;
        if vectors.is_empty() {
            return Ok(output);
        }
        let route = self.arg(client, samples, fields)?;
        let walk = WalkPlan::new(client, Access::Stream, samples * groups * depth * height, width);
        // SAFETY: the walk covers one channel of each group, and `arg` has checked the route.
        unsafe {
            orient::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                vectors.arg(),
                output.arg(),
                route,
                Rows::arg([samples, groups, depth, height, width]),
                (depth * height * width) as u32,
                walk.arg(),
                rank.get(),
                direction,
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn orient(
    vectors: &[f32],
    output: &mut [f32],
    route: &DeviceRoute,
    rows: Rows,
    len: u32,
    walk: Walk,
    #[comptime] rank: usize,
    #[comptime] direction: Direction,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let mut position = position_of(row.z, row.y, x);
            // How the input's position changes with the output's.
            let mut jacobian = identity();
            #[unroll]
            for stage in 0..route.stages.len() {
                let stage = &route.stages[stage];
                let parameters = StageParameters::of(stage, &route.words, row.sample);
                let slope = follow_with_slope(stage, &parameters, row.sample, &mut position);
                let product = multiply(&slope, &jacobian);
                #[unroll]
                for axis in 0..3usize {
                    let sign = stage.cross_border(&parameters, &mut position, axis);
                    #[unroll]
                    for place in comptime!(3 * axis)..comptime!(3 * axis + 3) {
                        jacobian[place] = sign * product[place];
                    }
                }
            }
            let at = run.offset
                + x
                + row.channel * comptime!(direction.components_in(rank) as u32 - 1) * len;
            let turn = if comptime!(direction == Direction::Tangent) {
                invert(&jacobian)
            } else {
                transpose(&jacobian)
            };
            if comptime!(direction == Direction::Tensor) {
                turn_tensor(vectors, output, at, len, &turn, rank);
            } else {
                turn_vector(
                    vectors,
                    output,
                    at,
                    len,
                    &turn,
                    rank,
                    comptime!(direction == Direction::Normal),
                );
            }
        }
    }
}

/// Entry `[i, j]` of the part of `matrix` that concerns the last `rank` axes.
#[cube]
fn within_rank(
    matrix: &Array<f32>,
    #[comptime] rank: usize,
    #[comptime] i: usize,
    #[comptime] j: usize,
) -> f32 {
    matrix[comptime!(3 * (3 - rank + i) + 3 - rank + j)]
}

/// Turns the vector whose components lie `len` apart, from `at` on.
#[cube]
fn turn_vector(
    vectors: &[f32],
    output: &mut [f32],
    at: u32,
    len: u32,
    turn: &Array<f32>,
    #[comptime] rank: usize,
    #[comptime] keeps_length: bool,
) {
    let mut turned = Sequence::<f32>::new();
    let mut square = 0.0f32;
    let mut turned_square = 0.0f32;
    #[unroll]
    for i in 0..rank {
        let mut sum = 0.0f32;
        #[unroll]
        for j in 0..rank {
            let (factor, component) =
                (within_rank(turn, rank, i, j), vectors[(at + j as u32 * len) as usize]);
            sum += select(factor == 0.0, 0.0f32, factor * component);
        }
        let component = vectors[(at + i as u32 * len) as usize];
        square += component * component;
        turned_square += sum * sum;
        turned.push(sum);
    }
    let mut scale = 1.0f32;
    if keeps_length {
        scale = select(turned_square > 0.0, (square / turned_square).sqrt(), 1.0f32);
    }
    #[unroll]
    for i in 0..rank {
        output[(at + i as u32 * len) as usize] = scale * turned[i];
    }
}

/// Writes `turn · tensor · turnᵀ`, since a tensor is a sum of products of gradients.
#[cube]
fn turn_tensor(
    tensors: &[f32],
    output: &mut [f32],
    at: u32,
    len: u32,
    turn: &Array<f32>,
    #[comptime] rank: usize,
) {
    #[unroll]
    for i in 0..rank {
        #[unroll]
        for j in i..rank {
            let mut sum = 0.0f32;
            #[unroll]
            for k in 0..rank {
                #[unroll]
                for l in 0..rank {
                    let value = tensors[(at + comptime!(entry(k, l, rank) as u32) * len) as usize];
                    sum += within_rank(turn, rank, i, k) * within_rank(turn, rank, j, l) * value;
                }
            }
            output[(at + comptime!(entry(i, j, rank) as u32) * len) as usize] = sum;
        }
    }
}

#[cube]
fn follow_with_slope(
    stage: &DeviceStage,
    parameters: &StageParameters,
    sample: u32,
    position: &mut Array<i64>,
) -> Array<f32> {
    let from = copy_of(&*position);
    stage.follow(parameters, sample, position, false);
    if comptime!(stage.kind == StageKind::Displace) {
        slope_of(&stage.fields[0usize], sample, &from, parameters.reach)
    } else if comptime!(stage.kind == StageKind::Undisplace) {
        invert(&slope_of(&stage.fields[0usize], sample, &*position, parameters.reach))
    } else {
        let mut slope = identity();
        #[unroll]
        for place in 0..9usize {
            slope[place] = to_float(parameters.entry(comptime!(place / 3), comptime!(place % 3)));
        }
        slope
    }
}

/// The Jacobian of `p + field(p)`, by differences over a voxel's length that stay within the field.
#[cube]
fn slope_of(
    field: &DisplacementField,
    sample: u32,
    position: &Array<i64>,
    reach: f32,
) -> Array<f32> {
    let mut slope = identity();
    #[unroll]
    for column in 0..3usize {
        let last = on_voxel(field.lengths[column] - 1);
        let mut behind = copy_of(position);
        let mut ahead = copy_of(position);
        behind[column] = (position[column] - ONE / 2).clamp(0, last);
        ahead[column] = (position[column] + ONE / 2).clamp(0, last);
        let span = to_float(ahead[column] - behind[column]);
        if span > 0.01 && reach > 0.0 {
            let before = field.at(sample, &behind, reach, false);
            let after = field.at(sample, &ahead, reach, false);
            #[unroll]
            for row in 0..3usize {
                slope[comptime!(3 * row + column)] += (after[row] - before[row]) / span;
            }
        }
    }
    slope
}

#[cube]
fn identity() -> Array<f32> {
    let mut matrix = Array::<f32>::new(9usize);
    #[unroll]
    for place in 0..9usize {
        matrix[place] = comptime!(f32::from(place % 4 == 0));
    }
    matrix
}

#[cube]
fn transpose(matrix: &Array<f32>) -> Array<f32> {
    let mut transposed = Array::<f32>::new(9usize);
    #[unroll]
    for place in 0..9usize {
        transposed[place] = matrix[comptime!(place % 3 * 3 + place / 3)];
    }
    transposed
}

#[cube]
fn multiply(a: &Array<f32>, b: &Array<f32>) -> Array<f32> {
    let mut product = Array::<f32>::new(9usize);
    #[unroll]
    for place in 0..9usize {
        product[place] = 0.0;
        #[unroll]
        for k in 0..3usize {
            product[place] += a[comptime!(place / 3 * 3 + k)] * b[comptime!(3 * k + place % 3)];
        }
    }
    product
}

#[cube]
fn invert(matrix: &Array<f32>) -> Array<f32> {
    let mut inverse = Array::<f32>::new(9usize);
    #[unroll]
    for place in 0..9usize {
        let [a, b, c, d] = comptime!(
            [(1, 1), (2, 2), (1, 2), (2, 1)]
                .map(|(i, j)| (place + i) % 3 * 3 + (place / 3 + j) % 3)
        );
        inverse[place] = matrix[a] * matrix[b] - matrix[c] * matrix[d];
    }
    let determinant = matrix[0usize] * inverse[0usize]
        + matrix[1usize] * inverse[3usize]
        + matrix[2usize] * inverse[6usize];
    #[unroll]
    for place in 0..9usize {
        inverse[place] /= determinant;
    }
    inverse
}

//! Distance transforms, an axis at a time.

use cubecl::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    DeviceArray, Result,
    array::{F32, U32},
    walk::{items, spread, team, vector_size},
};

/// Up to this length, searching a line from each voxel beats its envelope, which one unit must build.
const MAX_SEARCHED: usize = 512;

/// How distance is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// In a straight line.
    #[default]
    Euclidean,
    /// Along the axes.
    #[serde(alias = "taxicab")]
    Manhattan,
}

/// Each voxel's distance to the nearest that is zero, or with `is_set` to the nearest that is not.
///
/// It is `f32`, and infinite in a channel that has no such voxel. `spacing` is ZYX.
pub fn distance_to(
    mask: &DeviceArray,
    is_set: bool,
    metric: Metric,
    spacing: [f64; 3],
) -> Result<DeviceArray> {
    let (client, shape) = (mask.client(), mask.shape());
    let mut distances = mask.empty_of(F32)?;
    if mask.is_empty() {
        return Ok(distances);
    }
    let lines = |axis: usize| {
        let (length, stride) = (shape[2 + axis], shape[3 + axis..].iter().product::<usize>());
        let count = mask.len() / length;
        let lines =
            LinesLaunch::new(count as u32, length as u32, stride as u32, spacing[axis] as f32);
        (spread(client, count), lines)
    };
    let ((cubes, units), rows) = lines(2);
    // SAFETY: the lines cover the arrays.
    unsafe {
        let (element, source) = (mask.element(), Some(is_set));
        sweep::launch_unchecked(
            client,
            cubes,
            units,
            mask.arg(),
            distances.arg(),
            rows,
            source,
            element,
        );
    }
    for axis in [1, 0].into_iter().filter(|&axis| shape[2 + axis] > 1) {
        let (((cubes, units), lines), next) = (lines(axis), mask.empty_of(F32)?);
        let (from, to) = (distances.arg(), next.arg());
        // SAFETY: the same, and a line's stack has at most an entry for each of its voxels.
        unsafe {
            if shape[2 + axis] <= MAX_SEARCHED {
                let lanes = vector_size(client, shape[3 + axis..].iter().product());
                let cubes = spread(client, mask.len() / lanes).0;
                search::launch_unchecked(client, cubes, units, lanes, from, to, lines, metric);
            } else if metric == Metric::Manhattan {
                sweep::launch_unchecked(client, cubes, units, from, to, lines, None, F32);
            } else {
                let (sites, starts) = (mask.empty_of(U32)?, mask.empty_of(U32)?);
                envelop::launch_unchecked(
                    client,
                    cubes,
                    units,
                    from,
                    to,
                    sites.arg(),
                    starts.arg(),
                    lines,
                );
            }
        }
        distances = next;
    }
    Ok(distances)
}

#[derive(CubeType, CubeLaunch)]
struct Lines {
    count: u32,
    length: u32,
    stride: u32,
    spacing: f32,
}

#[cube]
impl Lines {
    fn first(&self, line: u32) -> u32 {
        line / self.stride * self.stride * self.length + line % self.stride
    }

    /// The squared distance from voxel `at` to the nearest source of `site`.
    fn parabola(&self, at: u32, site: u32, height: f32) -> f32 {
        let along = (at as i32 - site as i32) as f32 * self.spacing;
        along * along + height * height
    }
}

/// The Manhattan distance along each line, there and back. With a `source`, the input is a mask.
#[cube(launch_unchecked)]
fn sweep<T: Numeric>(
    input: &[T],
    output: &mut [f32],
    lines: Lines,
    #[comptime] source: Option<bool>,
    #[define(T)] _element: ElemType,
) {
    for line in items(lines.count) {
        let first = lines.first(line);
        // A sum of many steps would round too often in `f32`.
        let mut reach = f64::INFINITY.runtime();
        for step in 0..lines.length {
            let at = (first + step * lines.stride) as usize;
            let own = if comptime!(source.is_some()) {
                let is_zero = input[at] == T::from_int(0);
                select(is_zero == comptime!(source == Some(true)), f64::INFINITY, 0.0f64)
            } else {
                f64::cast_from(input[at])
            };
            reach = nearer(own, reach + lines.spacing as f64);
            output[at] = reach as f32;
        }
        for step in 1..lines.length {
            let at = (first + (lines.length - 1 - step) * lines.stride) as usize;
            reach = nearer(output[at] as f64, reach + lines.spacing as f64);
            output[at] = reach as f32;
        }
    }
}

#[cube]
fn nearer(a: f64, b: f64) -> f64 {
    select(a < b, a, b)
}

/// Looks ever further to both sides, until nothing there can be nearer.
#[cube(launch_unchecked)]
fn search<N: Size>(
    input: &[Vector<f32, N>],
    output: &mut [Vector<f32, N>],
    lines: Lines,
    #[comptime] metric: Metric,
) {
    let stride = lines.stride / N::value() as u32;
    for at in items(output.len() as u32) {
        let back = at / stride % lines.length;
        let ahead = lines.length - 1 - back;
        let mut best = cost::<N>(input[at as usize], metric);
        let mut step = 1u32;
        while step <= back.max(ahead) {
            // A step past the end looks at the last voxel again, from further away.
            let before = input[(at - step.min(back) * stride) as usize];
            let after = input[(at + step.min(ahead) * stride) as usize];
            let along = cost::<N>(Vector::new(step as f32 * lines.spacing), metric);
            best = best.min(along + cost::<N>(before.min(after), metric));
            let open = select_many(
                best.greater_than(&along),
                Vector::<u32, N>::new(1u32),
                Vector::new(0u32),
            );
            if open.vector_sum() == 0 {
                break;
            }
            step += 1;
        }
        output[at as usize] =
            if comptime!(metric == Metric::Euclidean) { best.sqrt() } else { best };
    }
}

/// What adds up over the axes.
#[cube]
fn cost<N: Size>(distance: Vector<f32, N>, #[comptime] metric: Metric) -> Vector<f32, N> {
    if comptime!(metric == Metric::Euclidean) { distance * distance } else { distance }
}

/// The lower envelope of a parabola on each voxel (Meijster, Roerdink and Hesselink, 2000). A stack
/// holds the sites of those that are lowest somewhere, and the voxels from which they are.
#[cube(launch_unchecked)]
fn envelop(input: &[f32], output: &mut [f32], sites: &mut [u32], starts: &mut [u32], lines: Lines) {
    let lanes = team::lanes();
    for line in items(lines.count) {
        let first = lines.first(line);
        // A core reuses one stack, which stays in its cache. A GPU's lie side by side.
        let (bottom, rise) = if comptime!(lanes == 1) {
            (UNIT_POS_X.min(lines.count - 1) * lines.length, 1u32.runtime())
        } else {
            (line, lines.count)
        };
        let mut depth = 0u32;
        let mut site = 0u32;
        let mut start = 0u32;
        let mut height = f32::INFINITY.runtime();
        for at in 0..lines.length {
            let own = input[(first + at * lines.stride) as usize];
            if own < f32::INFINITY {
                while depth > 0
                    && lines.parabola(start, site, height) >= lines.parabola(start, at, own)
                {
                    depth -= 1;
                    let top = (bottom + (depth.max(1) - 1) * rise) as usize;
                    site = sites[top];
                    start = starts[top];
                    height = input[(first + site * lines.stride) as usize];
                }
                let mut from = 0u32;
                if depth > 0 {
                    let gap = (at - site) as f32;
                    let lead =
                        (own - height) * (own + height) / (lines.spacing * lines.spacing * gap);
                    let past_site = (0.5 * (lead + gap)).floor() + 1.0;
                    let room = (lines.length - site) as f32;
                    from = ((site as i32 + past_site.clamp(-(site as f32), room) as i32) as u32)
                        .max(start + 1);
                }
                if from < lines.length {
                    sites[(bottom + depth * rise) as usize] = at;
                    starts[(bottom + depth * rise) as usize] = from;
                    depth += 1;
                    site = at;
                    start = from;
                    height = own;
                }
            }
        }
        for step in 0..lines.length {
            let at = lines.length - 1 - step;
            if at < start {
                depth -= 1;
                let top = (bottom + (depth - 1) * rise) as usize;
                site = sites[top];
                start = starts[top];
                height = input[(first + site * lines.stride) as usize];
            }
            output[(first + at * lines.stride) as usize] = lines.parabola(at, site, height).sqrt();
        }
    }
}

//! Distance transforms, an axis at a time.

use cubecl::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    DeviceArray, Result, Table,
    memory::{
        F32, U32,
        table::{Records, float_at, record_of, word},
    },
    walk::{Lines, items, plane, spread, vector_size},
};

/// Up to this length, searching a line from each voxel beats its envelope, which one unit must build.
const MAX_SEARCHED: usize = 512;

/// How a distance transform measures distance.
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

/// The voxels that a distance transform measures to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DistanceTo {
    /// The voxels that are zero.
    Zero,
    /// The voxels that are not zero.
    NonZero,
    /// The voxels that are zero, and those with another id than the voxel that is measured from.
    OtherId,
}

/// A distance transform: each voxel's distance to the nearest of some [voxels](DistanceTo), as
/// `f32`. It is at most the array's diagonal.
#[derive(Clone, Debug)]
pub struct Distances {
    /// Each sample's ZYX spacing, and then the diagonal.
    records: Records,
    metric: Metric,
}

impl Distances {
    /// A transform for arrays whose spatial `shape` has two or three axes, with each sample's ZYX
    /// voxel size in `spacings`.
    pub fn new(table: &Table, metric: Metric, shape: &[usize], spacings: &[[f64; 3]]) -> Self {
        let records = table.records(&Vec::from_iter(spacings.iter().map(Some)), |spacing| {
            let sides =
                shape.iter().rev().zip(spacing.iter().rev()).map(|(&n, side)| n as f64 * side);
            let diagonal = match metric {
                Metric::Euclidean => sides.fold(0.0, f64::hypot),
                Metric::Manhattan => sides.sum(),
            };
            [spacing[0], spacing[1], spacing[2], diagonal].map(word)
        });
        Self { records, metric }
    }

    /// Measures each voxel's distance to the nearest `target` in `mask`, which may be of any type.
    ///
    /// # Errors
    ///
    /// If the spacings are for another number of samples.
    pub fn launch(&self, mask: &DeviceArray, target: DistanceTo) -> Result<DeviceArray> {
        let (client, shape, metric) = (mask.client(), mask.shape(), self.metric);
        let mut distances = mask.empty_of(F32)?;
        self.records.check(self.records.table(), shape[0])?;
        if mask.is_empty() {
            return Ok(distances);
        }
        let measured = |axis: usize| {
            let (words, sample_len) = (self.records.table().arg(client), mask.len() / shape[0]);
            let lines = Lines::arg(mask.shape(), axis).0;
            MeasuredLinesLaunch::new(
                lines,
                words,
                self.records.start,
                sample_len as u32,
                axis as u32,
            )
        };
        let sweep = |input: &DeviceArray, output: &DeviceArray, axis, source| {
            let (cubes, units) = spread(client, Lines::arg(mask.shape(), axis).1);
            let (from, to, element) = (input.arg(), output.arg(), input.element());
            // SAFETY: the lines cover the arrays, and each sample has a record.
            unsafe {
                sweep::launch_unchecked(
                    client,
                    cubes,
                    units,
                    from,
                    to,
                    measured(axis),
                    source,
                    element,
                )
            };
        };
        sweep(mask, &distances, 2, SweepInput::Mask(target));
        for axis in [1, 0].into_iter().filter(|&axis| shape[2 + axis] > 1) {
            let ((cubes, units), next) =
                (spread(client, Lines::arg(mask.shape(), axis).1), mask.empty_of(F32)?);
            let (from, to) = (distances.arg(), next.arg());
            if shape[2 + axis] <= MAX_SEARCHED {
                let lanes = vector_size(client, shape[3 + axis..].iter().product());
                let cubes = spread(client, mask.len() / lanes).0;
                // SAFETY: both arrays have the mask's shape, a step is cut to its line, and each sample
                // has a record.
                unsafe {
                    search::launch_unchecked(
                        client,
                        cubes,
                        units,
                        lanes,
                        from,
                        to,
                        measured(axis),
                        metric,
                    )
                };
            } else if metric == Metric::Manhattan {
                sweep(&distances, &next, axis, SweepInput::Distances);
            } else {
                let (sites, starts) = (mask.empty_of(U32)?, mask.empty_of(U32)?);
                let (sites, starts) = (sites.arg(), starts.arg());
                // SAFETY: the lines cover the arrays, each sample has a record, and a line's stack has at most an entry for each of its voxels.
                unsafe {
                    envelop::launch_unchecked(
                        client,
                        cubes,
                        units,
                        from,
                        to,
                        sites,
                        starts,
                        measured(axis),
                    )
                };
            }
            // A way through another id's voxel is never shorter than the way to the line's first such voxel.
            if target == DistanceTo::OtherId {
                sweep(mask, &next, axis, SweepInput::Contacts);
            }
            distances = next;
        }
        Ok(distances)
    }
}

/// Lines, and what their samples measure with.
#[derive(CubeType, CubeLaunch)]
struct MeasuredLines {
    lines: Lines,
    words: Box<[u32]>,
    records: u32,
    sample_len: u32,
    axis: u32,
}

#[cube]
impl MeasuredLines {
    /// The way from voxel `at` to the next on its line.
    fn spacing(&self, at: u32) -> f32 {
        let record = record_of(&self.words, self.records, at / self.sample_len);
        float_at(&self.words, record + self.axis as usize)
    }

    fn diagonal(&self, at: u32) -> f32 {
        float_at(&self.words, record_of(&self.words, self.records, at / self.sample_len) + 3)
    }
}

/// The squared distance from voxel `at` to the nearest source of `site`.
#[cube]
fn parabola(at: u32, site: u32, height: f32, spacing: f32) -> f32 {
    let along = (at as i32 - site as i32) as f32 * spacing;
    along * along + height * height
}

/// What a sweep starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum SweepInput {
    Mask(DistanceTo),
    Distances,
    /// The places where the input's id changes. It only lowers what the output has already.
    Contacts,
}

/// The Manhattan distance along each line, there and back.
#[cube(launch_unchecked)]
fn sweep<T: Numeric>(
    input: &[T],
    output: &mut [f32],
    measured: &MeasuredLines,
    #[comptime] source: SweepInput,
    #[define(T)] _element: ElemType,
) {
    let lines = &measured.lines;
    for line in items(lines.count) {
        let first = lines.first(line);
        let (spacing, diagonal) = (measured.spacing(first) as f64, measured.diagonal(first) as f64);
        #[unroll]
        for way in 0..2usize {
            // A sum of many steps would round too often in `f32`.
            let mut reach = f64::INFINITY.runtime();
            let start = if comptime!(way == 0) { 0u32.runtime() } else { lines.length - 1 };
            let mut previous = input[(first + start * lines.stride) as usize];
            for step in 0..lines.length {
                let index = if comptime!(way == 0) { step } else { lines.length - 1 - step };
                let at = (first + index * lines.stride) as usize;
                if comptime!(matches!(
                    source,
                    SweepInput::Mask(DistanceTo::OtherId) | SweepInput::Contacts
                )) {
                    reach = select(input[at] == previous, reach, 0.0f64);
                    previous = input[at];
                }
                let own = if comptime!(way == 1 || source == SweepInput::Contacts) {
                    output[at] as f64
                } else if comptime!(source == SweepInput::Distances) {
                    f64::cast_from(input[at])
                } else {
                    let is_zero = input[at] == T::from_int(0);
                    select(
                        is_zero == comptime!(source == SweepInput::Mask(DistanceTo::NonZero)),
                        diagonal,
                        0.0f64,
                    )
                };
                reach += spacing;
                output[at] = nearer(own, reach) as f32;
                if comptime!(source != SweepInput::Contacts) {
                    reach = nearer(own, reach);
                }
            }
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
    measured: &MeasuredLines,
    #[comptime] metric: Metric,
) {
    let lines = &measured.lines;
    let stride = lines.stride / N::value() as u32;
    for at in items(output.len() as u32) {
        let spacing = measured.spacing(at * N::value() as u32);
        let back = at / stride % lines.length;
        let ahead = lines.length - 1 - back;
        let mut best = cost::<N>(input[at as usize], metric);
        let mut step = 1u32;
        while step <= back.max(ahead) {
            // A step past the end looks at the last voxel again, from further away.
            let before = input[(at - step.min(back) * stride) as usize];
            let after = input[(at + step.min(ahead) * stride) as usize];
            let along = cost::<N>(Vector::new(step as f32 * spacing), metric);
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
fn envelop(
    input: &[f32],
    output: &mut [f32],
    sites: &mut [u32],
    starts: &mut [u32],
    measured: &MeasuredLines,
) {
    let plane_size = plane::size();
    let lines = &measured.lines;
    for line in items(lines.count) {
        let first = lines.first(line);
        let (spacing, diagonal) = (measured.spacing(first), measured.diagonal(first));
        // A core reuses one stack, which stays in its cache. A GPU's lie side by side.
        let (bottom, rise) = if comptime!(plane_size == 1) {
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
            if own < diagonal {
                while depth > 0
                    && parabola(start, site, height, spacing) >= parabola(start, at, own, spacing)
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
                    let lead = (own - height) * (own + height) / (spacing * spacing * gap);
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
            output[(first + at * lines.stride) as usize] =
                parabola(at, site, height, spacing).sqrt().min(diagonal);
        }
    }
}

use cubecl::prelude::*;

use super::{
    Route,
    cell::BlendCell,
    trace::{DeviceRoute, position_of},
};
use crate::{
    DeviceArray, Error, Result,
    math::missing::corner_weight,
    memory::F32,
    precision::OFFSET_LEN,
    walk::{Access, Rows, Walk, WalkPlan},
};

/// A GPU has a unit for each of so many voxels.
const FEW_VOXELS: usize = 1 << 17;

/// How a [`Route`] gives a value to a position between voxel centres.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resampling {
    /// The trilinear blend, for `f32`.
    Linear,
    /// The nearest voxel, and of two equally near ones the later.
    Nearest,
    /// The id with the largest sum of trilinear weights, and of equal ones the greater.
    Coverage,
}

impl Route {
    /// Resamples each channel of `input`. An exact route copies voxels of any type. A blend leaves
    /// out missing voxels, and is missing where its nearest voxel is.
    ///
    /// # Errors
    ///
    /// If `input` is empty or has other lengths than the first stage takes, a linear blend is asked
    /// of another type than `f32`, or the route and its `fields` do not fit the batch.
    pub fn resample(
        &self,
        input: &DeviceArray,
        fields: &[DeviceArray],
        resampling: Resampling,
    ) -> Result<DeviceArray> {
        self.resample_centred(input, fields, None, resampling)
    }

    /// Resamples an input that may be [centred](crate::precision::centre). Constant borders obey its `offsets`.
    ///
    /// # Errors
    ///
    /// If [`resample`](Self::resample) would fail, or `offsets` are not those of such an input.
    pub fn resample_centred(
        &self,
        input: &DeviceArray,
        fields: &[DeviceArray],
        offsets: Option<&DeviceArray>,
        resampling: Resampling,
    ) -> Result<DeviceArray> {
        let resampling = if self.is_exact() { Resampling::Nearest } else { resampling };
        if resampling == Resampling::Linear {
            input.expect_f32("linear resampling")?;
        }
        let (client, [samples, channels, lengths @ ..]) = (input.client(), input.shape());
        let [depth, height, width] = self.output();
        let output =
            DeviceArray::empty(client, input.element(), [samples, channels, depth, height, width])?;
        if output.is_empty() {
            return Ok(output);
        }
        if input.is_empty() || lengths != self.first().input() {
            let (needed, shape) = (self.first().input(), input.shape());
            return Err(Error::Mismatch(format!(
                "cannot resample {shape:?} as voxels of {needed:?}"
            )));
        }
        if let Some(offsets) = offsets {
            offsets.expect_exactly(
                "an offset",
                client,
                F32,
                [samples, channels, 1, 1, OFFSET_LEN],
            )?;
        }
        let offsets = offsets.map(DeviceArray::arg).into_iter().collect();
        let (route, is_straight) = (self.arg(client, samples, fields)?, self.is_straight());
        let access = match output.len() {
            // The fewer lanes a run has, the more voxels share the cost of tracing a line.
            _ if is_straight => Access::Gather,
            ..=FEW_VOXELS => Access::March,
            _ => Access::Stream,
        };
        let walk = WalkPlan::new(client, access, output.len() / width, width);
        let lengths = lengths.into_iter().map(|length| length as u32).collect();
        let (count, dim, rows) = (walk.cube_count(), walk.cube_dim(), Rows::arg(output.shape()));
        let (from, to, wraps) = (input.arg(), output.arg(), self.first().wraps());
        // SAFETY: the walk covers `output`, `arg` has checked the route, and a cell lies within `lengths`.
        unsafe {
            if is_straight {
                let element = input.element();
                copy_lines::launch_unchecked(
                    client,
                    count,
                    dim,
                    from,
                    to,
                    route,
                    lengths,
                    rows,
                    walk.arg(),
                    element,
                );
            } else if resampling == Resampling::Linear {
                blend::launch_unchecked(
                    client,
                    count,
                    dim,
                    from,
                    to,
                    route,
                    lengths,
                    rows,
                    offsets,
                    walk.arg(),
                    wraps,
                    self.minds_missing,
                );
            } else {
                let (votes, element) = (resampling == Resampling::Coverage, input.element());
                pick::launch_unchecked(
                    client,
                    count,
                    dim,
                    from,
                    to,
                    route,
                    lengths,
                    rows,
                    offsets,
                    walk.arg(),
                    wraps,
                    votes,
                    element,
                );
            }
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn blend(
    input: &[f32],
    output: &mut [f32],
    route: &DeviceRoute,
    lengths: Sequence<u32>,
    rows: Rows,
    offsets: &Sequence<Box<[f32]>>,
    walk: Walk,
    #[comptime] wraps: bool,
    #[comptime] minds_missing: bool,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let loaded = route.preload(row.sample);
        let base = row.channel * lengths[0usize] * lengths[1usize] * lengths[2usize];
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let mut position = position_of(row.z, row.y, x);
            let edge = route.trace(row.sample, &loaded, &mut position);
            let cell = BlendCell::new(&position, &lengths, wraps);
            let value = if minds_missing {
                cell.blend_present(input, base)
            } else {
                cell.blend(input, base)
            };
            output[(run.offset + x) as usize] =
                edge.blend::<f32>(value, offset_of(offsets, row.channel));
        }
    }
}

#[cube]
fn offset_of(offsets: &Sequence<Box<[f32]>>, channel: u32) -> f32 {
    let mut offset = 0.0f32;
    #[unroll]
    for only in 0..offsets.len() {
        offset = offsets[only][channel as usize * OFFSET_LEN];
    }
    offset
}

/// Copies straight lines of voxels. Only the ends of a run are traced: what lies between two voxels
/// of the input is in bounds too.
#[cube(launch_unchecked)]
fn copy_lines<T: Numeric>(
    input: &[T],
    output: &mut [T],
    route: &DeviceRoute,
    lengths: Sequence<u32>,
    rows: Rows,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let loaded = route.preload(row.sample);
        let base = row.channel * lengths[0usize] * lengths[1usize] * lengths[2usize];
        let mut ends = Sequence::<i32>::new();
        #[unroll]
        for end in 0..2usize {
            let x = if comptime!(end == 0) { run.start } else { run.end - 1 };
            let mut position = position_of(row.z, row.y, x);
            route.trace(row.sample, &loaded, &mut position);
            ends.push((base + BlendCell::new(&position, &lengths, false).nearest()) as i32);
        }
        let stride = (ends[1usize] - ends[0usize]) / ((run.end - run.start) as i32 - 1).max(1);
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let source = ends[0usize] + (x - run.start) as i32 * stride;
            output[(run.offset + x) as usize] = input[source as usize];
        }
    }
}

#[cube(launch_unchecked)]
fn pick<T: Numeric>(
    input: &[T],
    output: &mut [T],
    route: &DeviceRoute,
    lengths: Sequence<u32>,
    rows: Rows,
    offsets: &Sequence<Box<[f32]>>,
    walk: Walk,
    #[comptime] wraps: bool,
    #[comptime] votes: bool,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let loaded = route.preload(row.sample);
        let base = row.channel * lengths[0usize] * lengths[1usize] * lengths[2usize];
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let mut position = position_of(row.z, row.y, x);
            let edge = route.trace(row.sample, &loaded, &mut position);
            let cell = BlendCell::new(&position, &lengths, wraps);
            let fill = route.fill::<T>(row.sample, &edge, offset_of(offsets, row.channel));
            output[(run.offset + x) as usize] = if votes {
                let mut ids = Sequence::<T>::new();
                let mut weights = Sequence::<f32>::new();
                #[unroll]
                for corner in 0..8usize {
                    ids.push(input[(base + cell.corner(corner)) as usize]);
                    weights.push(edge.coverage * corner_weight(&cell.weights, corner));
                }
                ids.push(fill);
                weights.push(1.0 - edge.coverage);
                largest_coverage::<T>(&ids, &weights)
            } else {
                select(edge.is_outside, fill, input[(base + cell.nearest()) as usize])
            };
        }
    }
}

/// Of a cell's eight ids and then the border's, the one whose weights add up to most.
#[cube]
pub(crate) fn largest_coverage<T: Numeric>(ids: &Sequence<T>, weights: &Sequence<f32>) -> T {
    let mut best = ids[8usize];
    // Most voxels lie within one object.
    let mut agree = weights[8usize] == 0.0 || ids[8usize] == ids[0usize];
    #[unroll]
    for corner in 1..8usize {
        agree = agree && ids[corner] == ids[0usize];
    }
    if agree {
        best = ids[0usize];
    } else {
        let mut best_weight = 0.0f32;
        #[unroll]
        for candidate in 0..9usize {
            let mut weight = 0.0f32;
            #[unroll]
            for other in 0..9usize {
                weight += select(ids[other] == ids[candidate], weights[other], 0.0f32);
            }
            let wins = weight > best_weight || (weight == best_weight && ids[candidate] > best);
            best = select(wins, ids[candidate], best);
            best_weight = best_weight.max(weight);
        }
    }
    best
}

use std::iter::repeat_n;

use cubecl::{prelude::*, std::FastDivmod};

use super::march::{Marches, Margins};
use crate::{
    Border, DeviceArray, Result, Table,
    border::{exists, fold},
    table::{Records, float_at, record_of, word},
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// Beyond this radius, a march's partial sums no longer fit in registers.
const MAX_MARCH_RADIUS: usize = 12;

/// One launch of a separable filter.
#[derive(Clone, Debug)]
pub struct Pass {
    taps: Records,
    routine: Routine,
    border: Border,
}

#[derive(Clone, Copy, Debug)]
enum Routine {
    /// Along z or y, and along x on the way.
    March {
        axis: usize,
        radius: usize,
        x_radius: usize,
    },
    Gather {
        axis: usize,
        radius: usize,
    },
}

impl Pass {
    /// The passes that correlate each sample with `taps(draw, axis)` along z, y and x.
    ///
    /// The taps are centred, and padded with zeros or cut to `radii`, which specialise the kernel.
    /// An axis of radius 0 is left alone.
    pub fn all<D: PartialEq>(
        table: &Table,
        radii: [usize; 3],
        border: Border,
        draws: &[Option<D>],
        taps: impl Fn(&D, usize) -> Vec<f64>,
    ) -> Vec<Self> {
        let mut x_radius = if radii[2] <= MAX_MARCH_RADIUS { radii[2] } else { 0 };
        let mut routines = Vec::new();
        for (axis, radius) in radii.into_iter().enumerate().rev() {
            if radius > MAX_MARCH_RADIUS {
                routines.push(Routine::Gather { axis, radius });
            }
            let radius = if radius > MAX_MARCH_RADIUS { 0 } else { radius };
            if axis < 2 && radius + x_radius > 0 {
                routines.push(Routine::March { axis, radius, x_radius });
                x_radius = 0;
            }
        }

        let padded = |draw: &D, axis: usize, radius: usize| {
            let taps = if radius == 0 { vec![1.0] } else { taps(draw, axis) };
            let (padding, excess) =
                (radius.saturating_sub(taps.len() / 2), (taps.len() / 2).saturating_sub(radius));
            let taps = taps.into_iter().skip(excess).map(word);
            repeat_n(0, padding).chain(taps).chain(repeat_n(0, radius + 1)).take(2 * radius + 1)
        };
        let pass = |routine| {
            let (axis, radius, x_radius) = match routine {
                Routine::March { axis, radius, x_radius } => (axis, radius, x_radius),
                Routine::Gather { axis, radius } => (axis, radius, 0),
            };
            let record = |draw: &D| padded(draw, axis, radius).chain(padded(draw, 2, x_radius));
            Self { taps: table.records(draws, record), routine, border }
        };
        routines.into_iter().map(pass).collect()
    }

    /// Filters an `f32` array.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        input.expect_f32("a filter")?;
        let (client, shape, output) = (input.client(), input.shape(), input.empty_like()?);
        let words = self.taps.arg(client, shape[0])?;
        if input.is_empty() {
            return Ok(output);
        }
        match self.routine {
            Routine::March { axis, radius, x_radius } => {
                let lanes = vector_size(client, shape[4]);
                let (marches, walk) = Marches::plan(client, shape, axis, lanes);
                // SAFETY: the marches cover the arrays, every other index is folded onto its
                // axis, and a record has the taps of both radii.
                unsafe {
                    march::launch_unchecked(
                        client,
                        walk.cube_count(),
                        walk.cube_dim(),
                        lanes,
                        input.arg(),
                        input.arg(),
                        output.arg(),
                        words,
                        self.taps.start,
                        marches,
                        walk.arg(),
                        2 * radius + 1,
                        2 * x_radius + 1,
                        self.border,
                    );
                }
            }
            Routine::Gather { axis, radius } => {
                let stride: usize = shape[3 + axis..].iter().product();
                let lanes = vector_size(client, stride);
                let columns = input.len() / shape[0] / lanes;
                let walk = WalkPlan::new(client, Access::Stream, shape[0], columns);
                let (length, stride) = (shape[2 + axis] as u32, (stride / lanes) as u32);
                // SAFETY: the walk covers the arrays, a neighbour is folded onto its axis, and a
                // record has the radius' taps.
                unsafe {
                    gather::launch_unchecked(
                        client,
                        walk.cube_count(),
                        walk.cube_dim(),
                        lanes,
                        input.arg(),
                        output.arg(),
                        words,
                        self.taps.start,
                        LineLaunch::new(length, stride, length, stride),
                        radius as u32,
                        walk.arg(),
                        self.border,
                    );
                }
            }
        }
        Ok(output)
    }
}

/// Each row that is read adds to the sums of all the outputs that it reaches.
#[cube(launch_unchecked)]
fn march<N: Size>(
    vectors: &[Vector<f32, N>],
    voxels: &[f32],
    output: &mut [Vector<f32, N>],
    words: &[u32],
    records: u32,
    marches: Marches,
    walk: Walk,
    #[comptime] size: usize,
    #[comptime] x_size: usize,
    #[comptime] border: Border,
) {
    let radius = comptime!((size / 2) as i32);
    let zero = Vector::<f32, N>::new(0.0f32);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let march = marches.locate(run.row, column);
            let record = record_of(words, records, march.sample);
            if record == 0 {
                marches.copy::<N>(&march, vectors, output);
            } else {
                let margins = Margins::new::<N>(march.column, marches.width, x_size, border);
                let first_row = march.base + march.cross * marches.cross_stride;
                let mut taps = Sequence::<Vector<f32, N>>::new();
                #[unroll]
                for tap in 0..comptime!(size + x_size) {
                    taps.push(Vector::new(float_at(words, record + tap)));
                }
                let mut sums = Array::<Vector<f32, N>>::new(size);
                #[unroll]
                for tap in 0..size {
                    sums[tap] = zero;
                }

                for step in march.start as i32 - radius..march.end as i32 + radius {
                    let row = first_row + fold(step, marches.length, border) * marches.stride;
                    let window = margins.window::<N>(vectors, voxels, row);
                    let mut value = window[0usize] * taps[size];
                    #[unroll]
                    for tap in 1..x_size {
                        value = fma(window[tap], taps[comptime!(size + tap)], value);
                    }
                    let value = select(exists(step, marches.length, border), value, zero);
                    #[unroll]
                    for ahead in 1..size {
                        let tap = comptime!(size - ahead);
                        sums[tap] = fma(value, taps[tap], sums[comptime!(tap - 1)]);
                    }
                    sums[0usize] = value * taps[0usize];
                    if step >= march.start as i32 + radius {
                        output[marches.index(&march, (step - radius) as u32)] =
                            sums[comptime!(size - 1)];
                    }
                }
            }
        }
    }
}

/// The axis that is filtered along.
#[derive(CubeType, CubeLaunch)]
struct Line {
    length: u32,
    stride: u32,
    by_length: FastDivmod<u32>,
    by_stride: FastDivmod<u32>,
}

#[cube(launch_unchecked)]
fn gather<N: Size>(
    input: &[Vector<f32, N>],
    output: &mut [Vector<f32, N>],
    words: &[u32],
    records: u32,
    line: Line,
    radius: u32,
    walk: Walk,
    #[comptime] border: Border,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = record_of(words, records, run.row);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = run.offset + column;
            let place = line.by_length.modulo(line.by_stride.div(column));
            let first = at - place * line.stride;
            let mut sum = input[at as usize];
            if record != 0 {
                sum = Vector::new(0.0f32);
                for tap in 0..2 * radius + 1 {
                    let neighbour = (place + tap) as i32 - radius as i32;
                    if exists(neighbour, line.length, border) {
                        let from = first + fold(neighbour, line.length, border) * line.stride;
                        sum += input[from as usize]
                            * Vector::new(float_at(words, record + tap as usize));
                    }
                }
            }
            output[at as usize] = sum;
        }
    }
}

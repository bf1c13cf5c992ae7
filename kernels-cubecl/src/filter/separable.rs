use cubecl::{prelude::*, std::FastDivmod};

use super::{
    algebra::{Algebra, accumulate, identity},
    bank::{Bank, Blueprint, MAX_RADIUS, fitted, is_odd},
};
use crate::{
    Border, DeviceArray, Result, Table,
    math::border::{exists, fold},
    memory::table::{Records, float_at, record_of, word},
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// One launch of a separable filter.
#[derive(Clone, Debug)]
pub struct SeparablePass {
    routine: Routine,
    radii: [usize; 3],
}

#[derive(Clone, Debug)]
enum Routine {
    March(Bank),
    Gather(Gather),
}

/// A pass along one axis, for any radius.
#[derive(Clone, Debug)]
struct Gather {
    taps: Records,
    axis: usize,
    radius: usize,
    border: Border,
    algebra: Algebra,
    is_odd: bool,
}

impl SeparablePass {
    /// The passes that correlate each sample with `taps(draw, axis)` along z, y and x, in `algebra`.
    ///
    /// The taps are centred, and padded with zeros or cut to `radii`, which specialise the kernel.
    /// An axis of radius 0 is left alone.
    pub fn all<D: PartialEq>(
        table: &Table,
        radii: [usize; 3],
        border: Border,
        algebra: Algebra,
        draws: &[Option<D>],
        taps: impl Fn(&D, usize) -> Vec<f64>,
    ) -> Vec<Self> {
        let along = |axis, radius| std::array::from_fn(|it| if it == axis { radius } else { 0 });
        let mut x_radius = if radii[2] <= MAX_RADIUS { radii[2] } else { 0 };
        let mut passes = Vec::new();
        for (axis, radius) in radii.into_iter().enumerate().rev() {
            if radius > MAX_RADIUS {
                let is_odd = algebra == Algebra::Sum && is_odd(draws, |draw| taps(draw, axis));
                let taps = table
                    .records(draws, |draw| fitted(taps(draw, axis), radius).into_iter().map(word));
                let gather = Gather { taps, axis, radius, border, algebra, is_odd };
                passes.push(Self { routine: Routine::Gather(gather), radii: along(axis, radius) });
            }
            let radius = if radius > MAX_RADIUS { 0 } else { radius };
            if axis < 2 && radius + x_radius > 0 {
                let blueprint =
                    Blueprint { algebra, ..Blueprint::single(axis, radius, x_radius, border) };
                let bank = Bank::new(table, blueprint, draws, |draw, _, axis| taps(draw, axis));
                let [z, y, _] = along(axis, radius);
                passes.push(Self { routine: Routine::March(bank), radii: [z, y, x_radius] });
                x_radius = 0;
            }
        }
        passes
    }

    /// How far this pass reads along z, y and x.
    pub fn radii(&self) -> [usize; 3] {
        self.radii
    }

    /// Filters `input`.
    ///
    /// # Errors
    ///
    /// If `input` is not `f32`, or the draws are for another number of samples.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        match &self.routine {
            Routine::March(bank) => bank.launch(input),
            Routine::Gather(gather) => gather.launch(input),
        }
    }
}

impl Gather {
    fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        input.expect_f32("a filter")?;
        let (client, shape, output) = (input.client(), input.shape(), input.empty_like()?);
        let words = self.taps.arg(client, shape[0])?;
        if input.is_empty() {
            return Ok(output);
        }
        let stride: usize = shape[3 + self.axis..].iter().product();
        let lanes = vector_size(client, stride);
        let walk = WalkPlan::new(client, Access::Stream, shape[0], input.len() / shape[0] / lanes);
        let (length, stride) = (shape[2 + self.axis] as u32, (stride / lanes) as u32);
        // SAFETY: the walk covers the arrays, a neighbour is folded onto its axis, and a record has
        // the radius' taps.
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
                FilterAxisLaunch::new(length, stride, length, stride),
                self.radius as u32,
                walk.arg(),
                self.border,
                self.algebra,
                self.is_odd,
            );
        }
        Ok(output)
    }
}

/// The axis that is filtered along.
#[derive(CubeType, CubeLaunch)]
struct FilterAxis {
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
    line: FilterAxis,
    radius: u32,
    walk: Walk,
    #[comptime] border: Border,
    #[comptime] algebra: Algebra,
    #[comptime] is_odd: bool,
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
                let centre = input[at as usize];
                sum = identity::<N>(algebra);
                for tap in 0..2 * radius + 1 {
                    let neighbour = (place + tap) as i32 - radius as i32;
                    let from = first + fold(neighbour, line.length, border) * line.stride;
                    let is_voxel = exists(neighbour, line.length, border);
                    let mut value = select(is_voxel, input[from as usize], Vector::new(0.0f32));
                    if is_odd {
                        value -= centre;
                    }
                    let tap = Vector::new(float_at(words, record + tap as usize));
                    sum = accumulate::<N>(sum, value, tap, algebra);
                }
            }
            output[at as usize] = sum;
        }
    }
}

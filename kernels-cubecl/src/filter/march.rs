//! A unit takes one vector of a row, and marches with it along y or z. What it has read stays in
//! registers for the following steps, so a filter needs no shared memory and no barrier.

use cubecl::{prelude::*, std::FastDivmod};

use crate::walk::{Access, WalkPlan, is_cpu};

/// Short marches give a GPU about this many units, at the price of reading their ends twice.
const GPU_UNITS: usize = 1 << 17;
const CPU_STEPS: usize = 128;

/// The marches over an array. Strides and columns count vectors. The *cross* axis is the one that
/// is neither x nor marched along.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Marches {
    channels: FastDivmod<u32>,
    segments: FastDivmod<u32>,
    columns_per_row: FastDivmod<u32>,
    steps: u32,
    pub channel_stride: u32,
    pub length: u32,
    pub stride: u32,
    pub cross_length: u32,
    pub cross_stride: u32,
    pub width: u32,
}

#[derive(CubeType)]
pub(super) struct March {
    pub sample: u32,
    /// Where the channel starts.
    pub base: u32,
    pub cross: u32,
    pub column: u32,
    pub start: u32,
    pub end: u32,
}

impl Marches {
    /// Marches along `axis`, which is 0 for z or 1 for y. The array must not be empty.
    pub fn plan(
        client: &Client,
        shape: [usize; 5],
        axis: usize,
        lanes: VectorSize,
    ) -> (MarchesLaunch, WalkPlan) {
        Self::plan_for(client, shape, axis, lanes, 1)
    }

    /// Marches along `axis` in which a unit keeps so many `sums`. The more, the fewer units a GPU
    /// holds at once.
    pub fn plan_for(
        client: &Client,
        [samples, channels, depth, height, width]: [usize; 5],
        axis: usize,
        lanes: VectorSize,
        sums: usize,
    ) -> (MarchesLaunch, WalkPlan) {
        let columns = width / lanes;
        let (lengths, strides) = ([depth, height], [height * columns, columns]);
        let vectors = samples * channels * depth * strides[0];
        let weight = (sums * lanes).div_ceil(32).next_power_of_two().min(4);
        let gpu_steps =
            (vectors / (GPU_UNITS / weight)).next_power_of_two().clamp(8, 32 * weight.min(2));
        let steps = if is_cpu(client) { CPU_STEPS } else { gpu_steps };
        let segments = lengths[axis].div_ceil(steps);
        let marches = MarchesLaunch::new(
            channels as u32,
            segments as u32,
            columns as u32,
            steps as u32,
            (depth * strides[0]) as u32,
            lengths[axis] as u32,
            strides[axis] as u32,
            lengths[1 - axis] as u32,
            strides[1 - axis] as u32,
            width as u32,
        );
        let rows = samples * channels * segments;
        (marches, WalkPlan::new(client, Access::March, rows, lengths[1 - axis] * columns))
    }
}

#[cube]
impl Marches {
    pub fn locate(&self, row: u32, column: u32) -> March {
        let (channel, segment) = self.segments.div_mod(row);
        let (cross, column) = self.columns_per_row.div_mod(column);
        let start = segment * self.steps;
        March {
            sample: self.channels.div(channel),
            base: channel * self.channel_stride,
            cross,
            column,
            start,
            end: (start + self.steps).min(self.length),
        }
    }

    /// The index of the march's own vector at `step`.
    pub fn index(&self, march: &March, step: u32) -> usize {
        (march.base + march.cross * self.cross_stride + step * self.stride + march.column) as usize
    }

    pub fn copy<N: Size>(
        &self,
        march: &March,
        input: &[Vector<f32, N>],
        output: &mut [Vector<f32, N>],
    ) {
        for step in march.start..march.end {
            output[self.index(march, step)] = input[self.index(march, step)];
        }
    }
}

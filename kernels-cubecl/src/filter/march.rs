//! A unit takes one vector of a row, and marches with it along y or z. What it has read stays in
//! registers for the following steps, so a filter needs no shared memory and no barrier.

use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    Border,
    border::{exists, fold},
    walk::{Access, WalkPlan, is_cpu},
};

/// Short marches give a GPU about this many units, at the price of reading their ends twice.
const GPU_UNITS: usize = 1 << 17;
const CPU_STEPS: usize = 128;

/// Strides and columns count vectors. The *cross* axis is the one that is neither x nor marched along.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Marches {
    channels: FastDivmod<u32>,
    segments: FastDivmod<u32>,
    columns_per_row: FastDivmod<u32>,
    steps: u32,
    channel_stride: u32,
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
        [samples, channels, depth, height, width]: [usize; 5],
        axis: usize,
        lanes: VectorSize,
    ) -> (MarchesLaunch, WalkPlan) {
        let columns = width / lanes;
        let (lengths, strides) = ([depth, height], [height * columns, columns]);
        let vectors = samples * channels * depth * strides[0];
        let gpu_steps = (vectors / GPU_UNITS).next_power_of_two().clamp(8, 32);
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

/// The voxels to the left and right of a vector, which are the same ones in every row.
#[derive(CubeType)]
pub(super) struct Margins {
    column: u32,
    indices: Sequence<u32>,
    exist: Sequence<bool>,
    #[cube(comptime)]
    before: usize,
}

#[cube]
impl Margins {
    /// For a window of `size` voxels, of which `size / 2` lie before its centre.
    pub fn new<N: Size>(
        column: u32,
        width: u32,
        #[comptime] size: usize,
        #[comptime] border: Border,
    ) -> Margins {
        let lanes = N::value();
        let before = comptime!(size / 2);
        let mut indices = Sequence::new();
        let mut exist = Sequence::new();
        #[unroll]
        for number in 0..comptime!(size - 1) {
            let skipped = comptime!(if number < before { 0 } else { lanes });
            let offset = comptime!((number + skipped) as i32 - before as i32);
            let x = (column * lanes as u32) as i32 + offset;
            indices.push(fold(x, width, border));
            exist.push(exists(x, width, border));
        }
        Margins { column, indices, exist, before }
    }

    /// The vector in the row that starts at vector `row`, shifted to each place in the window.
    ///
    /// `vectors` and `voxels` are two views of one buffer.
    pub fn window<N: Size>(
        &self,
        vectors: &[Vector<f32, N>],
        voxels: &[f32],
        row: u32,
    ) -> Sequence<Vector<f32, N>> {
        let lanes = N::value();
        let margins = self.indices.len();
        let centre = vectors[(row + self.column) as usize];
        let mut line = Sequence::<f32>::new();
        #[unroll]
        for place in 0..comptime!(margins + lanes) {
            if comptime!((self.before..self.before + lanes).contains(&place)) {
                line.push(centre.extract(comptime!(place - self.before)));
            } else {
                let number = comptime!(if place < self.before { place } else { place - lanes });
                let voxel = voxels[(row * lanes as u32 + self.indices[number]) as usize];
                line.push(select(self.exist[number], voxel, 0.0f32));
            }
        }

        let mut window = Sequence::new();
        #[unroll]
        for shift in 0..comptime!(margins + 1) {
            let mut shifted = centre;
            #[unroll]
            for lane in 0..lanes {
                shifted.insert(lane, line[comptime!(shift + lane)]);
            }
            window.push(shifted);
        }
        window
    }
}

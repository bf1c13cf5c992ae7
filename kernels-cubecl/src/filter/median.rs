use cubecl::prelude::*;

use super::{
    halo::Halo,
    march::{March, Marches},
    network::{SortingNetwork, evaluate},
};
use crate::{
    Border, DeviceArray, Result, Table,
    math::{
        border::{exists, fold},
        sort_key::{from_key, key_of, to_key, value_of},
    },
    memory::table::{Records, record_of},
    walk::{Access, Rows, Walk, WalkPlan, is_cpu, vector_size},
};

/// Networks for larger windows take too long to compile.
const MAX_NETWORK_WINDOW: usize = 125;
/// A GPU's unit has registers for about this many values of windows.
const GPU_WINDOW_VALUES: usize = 64;

/// A median filter, as `scipy.ndimage.median_filter` has it. A NaN sorts beyond the infinity of its
/// sign.
#[derive(Clone, Debug)]
pub struct Median {
    sizes: Records,
    /// The one size that is compiled into the kernel.
    compiled: Option<[usize; 3]>,
    border: Border,
}

impl Median {
    /// A filter with one ZYX window for all samples that are `chosen`. Up to 5³ it is far faster
    /// than [`varied`](Self::varied).
    pub fn fixed(table: &Table, size: [u8; 3], chosen: &[bool], border: Border) -> Self {
        let sizes: Vec<_> = chosen.iter().map(|chosen| chosen.then_some(size)).collect();
        let size = size.map(|length| usize::from(length.max(1)));
        let compiled = (size.iter().product::<usize>() <= MAX_NETWORK_WINDOW).then_some(size);
        Self { compiled, ..Self::varied(table, &sizes, border) }
    }

    /// A filter in which each sample has its own ZYX window.
    pub fn varied(table: &Table, sizes: &[Option<[u8; 3]>], border: Border) -> Self {
        let sizes = table.records(sizes, |size| size.map(|length| length.max(1).into()));
        Self { sizes, compiled: None, border }
    }

    /// Filters `input`.
    ///
    /// # Errors
    ///
    /// If `input` is not `f32`, or the windows are for another number of samples.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        input.expect_f32("a median filter")?;
        let (client, shape, output) = (input.client(), input.shape(), input.empty_like()?);
        let words = self.sizes.arg(client, shape[0])?;
        if input.is_empty() {
            return Ok(output);
        }
        if let Some(size) = self.compiled {
            let mut lanes = vector_size(client, shape[4]);
            if !is_cpu(client) {
                lanes = lanes
                    .min(1 << (GPU_WINDOW_VALUES / size.iter().product::<usize>()).max(1).ilog2());
            }
            let (marches, walk) = Marches::plan(client, shape, 1, lanes);
            // SAFETY: the marches cover the arrays, and every other index is folded onto its axis.
            unsafe {
                by_network::launch_unchecked(
                    client,
                    walk.cube_count(),
                    walk.cube_dim(),
                    lanes,
                    input.arg(),
                    input.arg(),
                    output.arg(),
                    words,
                    self.sizes.start,
                    marches,
                    walk.arg(),
                    size,
                    self.border,
                );
            }
        } else {
            let walk = WalkPlan::new(client, Access::March, input.len() / shape[4], shape[4]);
            // SAFETY: the walk covers the arrays, and every other index is folded onto its axis.
            unsafe {
                by_bisection::launch_unchecked(
                    client,
                    walk.cube_count(),
                    walk.cube_dim(),
                    input.arg(),
                    output.arg(),
                    words,
                    self.sizes.start,
                    Rows::arg(shape),
                    shape[2] as u32,
                    shape[3] as u32,
                    shape[4] as u32,
                    walk.arg(),
                    self.border,
                );
            }
        }
        Ok(output)
    }
}

/// Marches along y, two rows at a time. Each ZX plane of the window is sorted once.
#[cube(launch_unchecked)]
fn by_network<N: Size>(
    vectors: &[Vector<f32, N>],
    voxels: &[f32],
    output: &mut [Vector<f32, N>],
    words: &[u32],
    records: u32,
    marches: Marches,
    walk: Walk,
    #[comptime] size: [usize; 3],
    #[comptime] border: Border,
) {
    let planes = comptime!(size[1]);
    let len = comptime!(size[0] * size[2]);
    let kept_len = comptime!((planes - 1) * len);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let march = marches.locate(run.row, column);
            if record_of(words, records, march.sample) == 0 {
                marches.copy::<N>(&march, vectors, output);
            } else {
                let halo = Halo::new::<N>(march.column, marches.width, comptime!(size[2]), border);
                let mut y = march.start as i32 - comptime!((planes / 2) as i32);
                let mut kept = Array::<Vector<i32, N>>::new(comptime!(kept_len.max(1)));
                #[unroll]
                for plane in 0..comptime!(planes - 1) {
                    let sorted = sorted_plane::<N>(
                        vectors, voxels, &marches, &march, &halo, y, size, border,
                    );
                    #[unroll]
                    for rank in 0..len {
                        kept[comptime!(plane * len + rank)] = sorted[rank];
                    }
                    y += 1;
                }

                for step in range_stepped(march.start, march.end, 2u32) {
                    let mut window = Sequence::<Vector<i32, N>>::new();
                    #[unroll]
                    for place in 0..kept_len {
                        window.push(kept[place]);
                    }
                    #[unroll]
                    for _ in 0..2usize {
                        let sorted = sorted_plane::<N>(
                            vectors, voxels, &marches, &march, &halo, y, size, border,
                        );
                        #[unroll]
                        for rank in 0..len {
                            window.push(sorted[rank]);
                        }
                        y += 1;
                    }
                    let medians =
                        evaluate::<N>(&window, comptime!(SortingNetwork::two_medians(planes, len)));
                    output[marches.index(&march, step)] = from_key::<N>(medians[0usize]);
                    if step + 1 < march.end {
                        output[marches.index(&march, step + 1)] = from_key::<N>(medians[1usize]);
                    }
                    #[unroll]
                    for place in 0..kept_len {
                        kept[place] = window[comptime!(place + 2 * len)];
                    }
                }
            }
        }
    }
}

#[cube]
#[allow(clippy::too_many_arguments, reason = "a kernel's slices cannot be gathered in a struct")]
fn sorted_plane<N: Size>(
    vectors: &[Vector<f32, N>],
    voxels: &[f32],
    marches: &Marches,
    march: &March,
    halo: &Halo,
    y: i32,
    #[comptime] size: [usize; 3],
    #[comptime] border: Border,
) -> Sequence<Vector<i32, N>> {
    let first_row = march.base + fold(y, marches.length, border) * marches.stride;
    let mut keys = Sequence::<Vector<i32, N>>::new();
    #[unroll]
    for slice in 0..comptime!(size[0]) {
        let z = march.cross as i32 + comptime!(slice as i32 - (size[0] / 2) as i32);
        let row = first_row + fold(z, marches.cross_length, border) * marches.cross_stride;
        let has_voxels =
            exists(y, marches.length, border) && exists(z, marches.cross_length, border);
        let window = halo.window::<N>(vectors, voxels, row);
        #[unroll]
        for shift in 0..comptime!(size[2]) {
            keys.push(select(has_voxels, to_key::<N>(window[shift]), Vector::new(0i32)));
        }
    }
    evaluate::<N>(&keys, comptime!(SortingNetwork::sorting(size[0] * size[2])))
}

/// Halves the range that holds the median, and shrinks it to the values that occur.
#[cube(launch_unchecked)]
fn by_bisection(
    input: &[f32],
    output: &mut [f32],
    words: &[u32],
    records: u32,
    rows: Rows,
    depth: u32,
    height: u32,
    width: u32,
    walk: Walk,
    #[comptime] border: Border,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let record = record_of(words, records, row.sample);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = (run.offset + column) as usize;
            if record == 0 {
                output[at] = input[at];
            } else {
                let slices = words[record] as i32;
                let lines = words[record + 1] as i32;
                let places = words[record + 2] as i32;
                let first_z = row.z as i32 - slices / 2;
                let first_y = row.y as i32 - lines / 2;
                let first_x = column as i32 - places / 2;
                let mut low = i32::MIN.runtime();
                let mut high = i32::MAX.runtime();
                while low < high {
                    let pivot = (low & high) + ((low ^ high) >> 1);
                    let mut count = 0i32;
                    let mut below = low;
                    let mut above = high;
                    for z in first_z..first_z + slices {
                        let slice = row.channel * depth + fold(z, depth, border);
                        for y in first_y..first_y + lines {
                            let line = (slice * height + fold(y, height, border)) * width;
                            let has_voxels = exists(z, depth, border) && exists(y, height, border);
                            for x in first_x..first_x + places {
                                let key = key_of(input[(line + fold(x, width, border)) as usize]);
                                let key = select(has_voxels && exists(x, width, border), key, 0i32);
                                count += i32::cast_from(key <= pivot);
                                below = select(key <= pivot, below.max(key), below);
                                above = select(key <= pivot, above, above.min(key));
                            }
                        }
                    }
                    if count > slices * lines * places / 2 {
                        high = below;
                    } else {
                        low = above;
                    }
                }
                output[at] = value_of(low);
            }
        }
    }
}

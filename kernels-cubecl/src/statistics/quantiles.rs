//! Exact quantiles, by radix selection. Each is a blend of two order statistics, whose bits are
//! found a byte at a time, from a histogram of the voxels that match the bytes found so far.

use cubecl::{ir::UIntKind, prelude::*};

use crate::{
    DeviceArray, Result, Table,
    order::{key_of, value_of},
    table::{Records, record_of},
    walk::{Access, Walk, WalkPlan},
};

const BINS: u32 = 256;
/// Runs spread their counts over copies of a histogram, so that fewer contend for a bin.
const MAX_COPIES: usize = 32;
const VOXELS_PER_COPY: usize = 1 << 16;
const SIGN: u32 = 1 << 31;
// The search for one order statistic.
const PREFIX: usize = 0;
const RANK: usize = 1;
const WEIGHT: usize = 2;
const SEARCH_LEN: usize = 3;

/// The quantiles of each channel, as `numpy.nanquantile` has them.
#[derive(Clone, Debug)]
pub struct Quantiles {
    fractions: Records,
    count: usize,
    skips_zeros: bool,
}

impl Quantiles {
    /// Each sample has its own `fractions`, from 0 to 1. Voxels that are 0 may be left out.
    pub fn new<const COUNT: usize>(
        table: &Table,
        fractions: &[[f64; COUNT]],
        skips_zeros: bool,
    ) -> Self {
        let fractions: Vec<_> = fractions.iter().map(Some).collect();
        let fixed = |fraction: f64| (fraction.clamp(0.0, 1.0) * f64::from(SIGN)).round() as u32;
        Self { fractions: table.records(&fractions, |it| it.map(fixed)), count: COUNT, skips_zeros }
    }

    /// Returns `[N, C, 1, 1, COUNT]`. A channel in which nothing counts has zeros.
    pub fn launch(&self, voxels: &DeviceArray) -> Result<DeviceArray> {
        voxels.expect_f32("a quantile")?;
        let (client, [samples, channels, ..]) = (voxels.client(), voxels.shape());
        let output =
            DeviceArray::empty(client, voxels.element(), [samples, channels, 1, 1, self.count])?;
        if voxels.is_empty() || output.is_empty() {
            return Ok(output);
        }
        let (rows, searches) = (samples * channels, 2 * self.count);
        let len = voxels.len() / rows;
        let copies = (len / VOXELS_PER_COPY).clamp(1, MAX_COPIES);
        let words = |shape| DeviceArray::empty(client, ElemType::UInt(UIntKind::U32), shape);
        let histograms = words([1, rows, searches, BINS as usize, copies])?;
        let state = words([1, 1, rows, searches, SEARCH_LEN])?;
        let each_voxel = WalkPlan::new(client, Access::Reduce, rows, len);
        let each_search = WalkPlan::new(client, Access::Reduce, rows * searches, 1);
        let each_bin = WalkPlan::new(client, Access::Stream, 1, histograms.len());
        let each_output = WalkPlan::new(client, Access::Stream, 1, output.len());
        let sizes = || SizesLaunch::new(channels as u32, copies as u32, searches as u32);

        for shift in [24, 16, 8, 0] {
            let fractions = self.fractions.arg(client, samples)?;
            // SAFETY: each walk covers just the array that it is named for, a byte is less than
            // `BINS`, and every sample has a record with a fraction for each pair of searches.
            unsafe {
                let (count, dim) = (each_bin.cube_count(), each_bin.cube_dim());
                clear::launch_unchecked(client, count, dim, histograms.arg(), each_bin.arg());
                count_bytes::launch_unchecked(
                    client,
                    each_voxel.cube_count(),
                    each_voxel.cube_dim(),
                    voxels.arg(),
                    state.arg(),
                    histograms.arg(),
                    sizes(),
                    shift,
                    each_voxel.arg(),
                    self.skips_zeros,
                );
                choose_byte::launch_unchecked(
                    client,
                    each_search.cube_count(),
                    each_search.cube_dim(),
                    histograms.arg(),
                    fractions,
                    self.fractions.start,
                    state.arg(),
                    sizes(),
                    shift,
                    each_search.arg(),
                );
            }
        }
        // SAFETY: the state has two searches for each output.
        unsafe {
            let (count, dim) = (each_output.cube_count(), each_output.cube_dim());
            blend::launch_unchecked(
                client,
                count,
                dim,
                state.arg(),
                output.arg(),
                each_output.arg(),
            );
        }
        Ok(output)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Sizes {
    channels: u32,
    copies: u32,
    #[cube(comptime)]
    searches: u32,
}

#[cube(launch_unchecked)]
fn clear(bins: &mut [u32], walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for bin in range_stepped(run.first, run.end, walk.lanes()) {
            bins[bin as usize] = 0;
        }
    }
}

/// No search has a prefix before the first byte, so they then share the first one's histogram.
#[cube(launch_unchecked)]
fn count_bytes(
    voxels: &[f32],
    state: &[u32],
    histograms: &mut [Atomic<u32>],
    sizes: Sizes,
    shift: u32,
    walk: Walk,
    #[comptime] skips_zeros: bool,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let copy = index % sizes.copies;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let value = voxels[(run.offset + column) as usize];
            if !value.is_nan() && (comptime!(!skips_zeros) || value != 0.0) {
                let bits = (key_of(value) as u32 ^ SIGN) >> shift;
                #[unroll]
                for number in 0..sizes.searches {
                    let search = run.row * sizes.searches + number;
                    let prefix = state[search as usize * SEARCH_LEN + PREFIX];
                    if select(shift == 24, number == 0, bits / BINS == prefix) {
                        let bin = (search * BINS + bits % BINS) * sizes.copies + copy;
                        histograms[bin as usize].fetch_add(1);
                    }
                }
            }
        }
    }
}

#[cube(launch_unchecked)]
fn choose_byte(
    histograms: &[u32],
    words: &[u32],
    fractions: u32,
    state: &mut [u32],
    sizes: Sizes,
    shift: u32,
    walk: Walk,
) {
    for search in walk.first_run()..walk.end_run() {
        let lane = walk.run(search).first;
        let (row, number) = (search / sizes.searches, search % sizes.searches);
        let at = search as usize * SEARCH_LEN;
        let first_bin = select(shift == 24, search - number, search) * BINS;

        let mut prefix = state[at + PREFIX];
        let mut rank = state[at + RANK];
        let mut weight = state[at + WEIGHT];
        if shift == 24 {
            let mut total = 0u32;
            for bin in range_stepped(lane, BINS * sizes.copies, walk.lanes()) {
                total += histograms[(first_bin * sizes.copies + bin) as usize];
            }
            let total = walk.team_sum::<u32>(total);
            let record = record_of(words, fractions, row / sizes.channels);
            let place = words[record + number as usize / 2] as u64 * (total.max(1) - 1) as u64;
            weight = place as u32 % SIGN;
            rank = (place >> 31) as u32 + u32::cast_from(number % 2 == 1 && weight != 0);
            prefix = 0;
        }

        let mut byte = 0u32;
        let mut before = 0u32;
        let mut seen = 0u32;
        for bin in 0..BINS {
            let mut count = 0u32;
            for copy in range_stepped(lane, sizes.copies, walk.lanes()) {
                count += histograms[((first_bin + bin) * sizes.copies + copy) as usize];
            }
            seen += walk.team_sum::<u32>(count);
            if seen <= rank {
                byte = bin + 1;
                before = seen;
            }
        }
        if lane == 0 {
            // With no voxel at all, the bytes spell zero.
            let zero = select(shift == 24, 0x80u32, 0u32);
            state[at + PREFIX] = prefix * BINS + select(seen == 0, zero, byte);
            state[at + RANK] = rank - before;
            state[at + WEIGHT] = weight;
        }
    }
}

#[cube(launch_unchecked)]
fn blend(state: &[u32], output: &mut [f32], walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for quantile in range_stepped(run.first, run.end, walk.lanes()) {
            let at = 2 * quantile as usize * SEARCH_LEN;
            let low = value_of(i32::reinterpret(state[at + PREFIX] ^ SIGN));
            let high = value_of(i32::reinterpret(state[at + SEARCH_LEN + PREFIX] ^ SIGN));
            let weight = state[at + WEIGHT] as f32 / comptime!(SIGN as f32);
            output[quantile as usize] = select(low == high, low, low + weight * (high - low));
        }
    }
}

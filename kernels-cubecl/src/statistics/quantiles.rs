//! Exact quantiles, by radix selection. Each is a blend of two order statistics, whose bits are
//! found a byte at a time, from a histogram of the voxels that match the bytes found so far.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result, Table, clear,
    math::{
        missing::is_present,
        sort_key::{key_of, value_of},
    },
    memory::{
        U32,
        table::{Records, record_of},
    },
    walk::{Access, Walk, WalkPlan, cube},
};

const BINS: u32 = 256;
/// Runs spread their counts over copies of a histogram, since atomic adds to one cache line take turns.
const MAX_COPIES: usize = 64;
const VOXELS_PER_COPY: usize = 1 << 15;
const SIGN: u32 = 1 << 31;
// The search for one order statistic.
const PREFIX: usize = 0;
const RANK: usize = 1;
const WEIGHT: usize = 2;
const SEARCH_LEN: usize = 3;

/// The quantiles of each channel, as `numpy.quantile` has them. NaNs and infinities are left out.
#[derive(Clone, Debug)]
pub struct Quantiles {
    fractions: Records,
    count: usize,
    skips_zeros: bool,
}

impl Quantiles {
    /// Prepares the quantiles at each sample's own `fractions`, from 0 to 1. With `skips_zeros`,
    /// voxels that are 0 are left out.
    pub fn new<const COUNT: usize>(
        table: &Table,
        fractions: &[[f64; COUNT]],
        skips_zeros: bool,
    ) -> Self {
        let fractions: Vec<_> = fractions.iter().map(Some).collect();
        let fixed = |fraction: f64| (fraction.clamp(0.0, 1.0) * f64::from(SIGN)).round() as u32;
        Self { fractions: table.records(&fractions, |it| it.map(fixed)), count: COUNT, skips_zeros }
    }

    /// The quantiles as `[N, C, 1, 1, COUNT]`. A channel in which nothing counts has zeros.
    ///
    /// # Errors
    ///
    /// If `voxels` is not `f32`, or the fractions are for another number of samples.
    pub fn launch(&self, voxels: &DeviceArray) -> Result<DeviceArray> {
        voxels.expect_f32("a quantile")?;
        let (client, [samples, channels, ..]) = (voxels.client(), voxels.shape());
        let output =
            DeviceArray::empty(client, voxels.element(), [samples, channels, 1, 1, self.count])?;
        if voxels.is_empty() || output.is_empty() {
            clear(&output);
            return Ok(output);
        }
        let (rows, searches) = (samples * channels, 2 * self.count);
        let len = voxels.len() / rows;
        let copies = (len / VOXELS_PER_COPY).clamp(1, MAX_COPIES);
        let words = |shape| DeviceArray::empty(client, U32, shape);
        let histograms = words([1, rows, searches, copies, BINS as usize])?;
        let state = words([1, 1, rows, searches, SEARCH_LEN])?;
        let each_voxel = WalkPlan::new(client, Access::Reduce, rows, len);
        let (cubes, units) = cube::geometry(client, rows * searches);
        let each_output = WalkPlan::new(client, Access::Stream, 1, output.len());
        let sizes = || SearchSizesLaunch::new(channels as u32, copies as u32, searches as u32);

        for shift in [24, 16, 8, 0] {
            let fractions = self.fractions.arg(client, samples)?;
            clear(&histograms);
            // SAFETY: each walk covers just the array that it is named for, a byte is less than
            // `BINS`, and every sample has a record with a fraction for each pair of searches.
            unsafe {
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
                    cubes.clone(),
                    units,
                    histograms.arg(),
                    fractions,
                    self.fractions.start,
                    state.arg(),
                    sizes(),
                    shift,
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
struct SearchSizes {
    channels: u32,
    copies: u32,
    #[cube(comptime)]
    searches: u32,
}

/// Counts the byte at `shift` of the voxels that match each search's prefix. No search has a prefix
/// before the first byte, so they then share the first one's histogram.
#[cube(launch_unchecked)]
fn count_bytes(
    voxels: &[f32],
    state: &[u32],
    histograms: &mut [Atomic<u32>],
    sizes: SearchSizes,
    shift: u32,
    walk: Walk,
    #[comptime] skips_zeros: bool,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let copy = index % sizes.copies;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let value = voxels[(run.offset + column) as usize];
            if is_present::<f32>(value) && (comptime!(!skips_zeros) || value != 0.0) {
                let bits = (key_of(value) as u32 ^ SIGN) >> shift;
                #[unroll]
                for number in 0..sizes.searches {
                    let search = run.row * sizes.searches + number;
                    let prefix = state[search as usize * SEARCH_LEN + PREFIX];
                    if select(shift == 24, number == 0, bits / BINS == prefix) {
                        let bin = (search * sizes.copies + copy) * BINS + bits % BINS;
                        histograms[bin as usize].fetch_add(1);
                    }
                }
            }
        }
    }
}

/// Extends each search's prefix by a byte. A cube takes a search, and each unit a stretch of its
/// bins.
#[cube(launch_unchecked)]
fn choose_byte(
    histograms: &[u32],
    words: &[u32],
    fractions: u32,
    state: &mut [u32],
    sizes: SearchSizes,
    shift: u32,
) {
    for search in cube::tasks((state.len() / SEARCH_LEN) as u32) {
        let (row, number) = (search / sizes.searches, search % sizes.searches);
        let at = search as usize * SEARCH_LEN;
        let histogram = select(shift == 24, search - number, search);
        let mut prefix = state[at + PREFIX];
        let mut rank = state[at + RANK];
        let mut weight = state[at + WEIGHT];

        let stretch = BINS.runtime().div_ceil(cube::size());
        let first = (cube::unit() * stretch).min(BINS);
        let end = (first + stretch).min(BINS);
        let mut own = 0u32;
        for bin in first..end {
            own += count_in(histograms, &sizes, histogram, bin);
        }
        let mut before = cube::sum_before::<u32>(own);
        let total = cube::sum::<u32>(own);
        if shift == 24 {
            let record = record_of(words, fractions, row / sizes.channels);
            let place = words[record + number as usize / 2] as u64 * (total.max(1) - 1) as u64;
            weight = place as u32 % SIGN;
            rank = (place >> 31) as u32 + u32::cast_from(number % 2 == 1 && weight != 0);
            prefix = 0;
        }

        // With no voxel at all, the bytes spell zero.
        let mut byte = select(shift == 24, 0x80u32, 0u32);
        let holds_rank = before <= rank && rank - before < own;
        if holds_rank {
            byte = first;
            while byte + 1 < end {
                let count = count_in(histograms, &sizes, histogram, byte);
                if rank - before < count {
                    break;
                }
                before += count;
                byte += 1;
            }
        }
        if holds_rank || (total == 0 && first == 0) {
            state[at + PREFIX] = prefix * BINS + byte;
            state[at + RANK] = rank - before;
            state[at + WEIGHT] = weight;
        }
    }
}

#[cube]
fn count_in(histograms: &[u32], sizes: &SearchSizes, histogram: u32, bin: u32) -> u32 {
    let mut count = 0u32;
    for copy in 0..sizes.copies {
        count += histograms[((histogram * sizes.copies + copy) * BINS + bin) as usize];
    }
    count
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

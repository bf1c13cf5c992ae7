//! Exact quantiles of an array that comes in parts, by radix selection with digits of 16 bits.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result, clear,
    math::{missing::is_present, sort_key::key_of},
    walk::{Access, Walk, WalkPlan},
};

const DIGITS: usize = 1 << 16;
const SIGN: u32 = 1 << 31;
/// Runs spread their counts over copies of a histogram, since atomic adds to one cache line take turns.
const MAX_COPIES: usize = 16;
const VOXELS_PER_COPY: usize = 1 << 20;

/// Finds the same quantiles as [`Quantiles`](super::Quantiles), in one or two passes over all parts
/// of an array. One is enough if no value has more than 8 significant bits.
#[derive(Debug)]
pub struct QuantileSearch {
    /// The fractions of each channel, of which each has as many.
    fractions: Vec<Vec<f64>>,
    skips_zeros: bool,
    /// The two order statistics around each quantile. There are none during the first pass.
    searches: Vec<Search>,
    /// A histogram for each channel, or in the second pass for each search.
    counts: Vec<u64>,
    has_low_digits: bool,
}

#[derive(Clone, Copy, Debug)]
struct Search {
    high_digit: u32,
    /// The rank among the values that have this high digit.
    rank: u64,
    /// The upper order statistic's share of the quantile.
    weight: f32,
}

impl QuantileSearch {
    /// Starts to look for each channel's `fractions`, which are equally many numbers from 0 to 1. With `skips_zeros`, voxels that
    /// are 0 are left out.
    pub fn new(fractions: Vec<Vec<f64>>, skips_zeros: bool) -> Self {
        let counts = vec![0; fractions.len() * DIGITS];
        Self { fractions, skips_zeros, searches: Vec::new(), counts, has_low_digits: false }
    }

    /// Counts one part in the current pass. It waits for the device.
    ///
    /// # Errors
    ///
    /// Unless `voxels` is `f32`, with as many channels in its batch as there are sets of fractions.
    pub fn add(&mut self, voxels: &DeviceArray) -> Result<()> {
        voxels.expect_f32("a quantile")?;
        let (client, rows, histograms) =
            (voxels.client(), voxels.channels(), self.counts.len() / DIGITS);
        if rows != self.fractions.len() {
            return Err(Error::Mismatch(format!("{voxels:?} has other channels than the search")));
        }
        if voxels.is_empty() {
            return Ok(());
        }
        let copies = (voxels.len() / histograms / VOXELS_PER_COPY).clamp(1, MAX_COPIES);
        let counts = DeviceArray::list(client, copies * histograms * DIGITS + 1).inspect(clear)?;
        let prefixes = Vec::from_iter(self.searches.iter().map(|it| it.high_digit).chain([0]));
        let prefixes = DeviceArray::upload_list(client, &prefixes)?;
        let walk = WalkPlan::new(client, Access::Reduce, rows, voxels.len() / rows);
        // SAFETY: the walk covers the voxels. Each row has its prefixes and its histograms in each
        // copy, and a digit is less than `DIGITS`.
        unsafe {
            count_digits::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                voxels.arg(),
                prefixes.arg(),
                counts.arg(),
                copies as u32,
                histograms as u32,
                walk.arg(),
                (self.searches.len() / rows) as u32,
                self.skips_zeros,
            );
        }
        let counts = counts.to_vec::<u32>()?;
        for copy in counts.chunks_exact(self.counts.len()) {
            self.counts.iter_mut().zip(copy).for_each(|(total, &count)| *total += u64::from(count));
        }
        self.has_low_digits |= counts.last() != Some(&0);
        Ok(())
    }

    /// Ends a pass. Gives each channel's quantiles in turn, unless they take another pass. A channel
    /// in which nothing counts has zeros.
    pub fn end_pass(&mut self) -> Option<Vec<f32>> {
        let histograms = self.counts.chunks(DIGITS);
        if !self.searches.is_empty() {
            let searches = self.searches.iter().zip(histograms);
            let lows =
                Vec::from_iter(searches.map(|(it, counts)| find(counts, it.rank).map(|it| it.0)));
            return Some(self.quantiles(|number, _| lows[number].unwrap_or(0)));
        }
        for (fractions, counts) in self.fractions.iter().zip(histograms) {
            let last = counts.iter().sum::<u64>().saturating_sub(1);
            for fraction in fractions {
                let place =
                    (fraction.clamp(0.0, 1.0) * f64::from(SIGN)).round() as u128 * u128::from(last);
                let (below, weight) =
                    ((place >> 31) as u64, (place as u32 % SIGN) as f32 / SIGN as f32);
                self.searches.extend([below, below + u64::from(weight != 0.0)].map(|rank| {
                    let (high_digit, rank) = find(counts, rank).unwrap_or((SIGN >> 16, 0));
                    Search { high_digit, rank, weight }
                }));
            }
        }
        self.counts = vec![0; self.searches.len() * DIGITS];
        // The key of a negative number has its bits reversed.
        let zero_bits = |_, high_digit: u32| if high_digit < SIGN >> 16 { 0xffff } else { 0 };
        (!self.has_low_digits || self.searches.is_empty()).then(|| self.quantiles(zero_bits))
    }

    /// `low_digit` is given the number of a search, and its high digit.
    fn quantiles(&self, low_digit: impl Fn(usize, u32) -> u32) -> Vec<f32> {
        let value = |number: usize| {
            let high_digit = self.searches[number].high_digit;
            let key = high_digit << 16 | low_digit(number, high_digit);
            f32::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
        };
        let quantile = |first: usize| match [first, first + 1].map(value) {
            [low, high] if low == high => low,
            [low, high] => self.searches[first].weight.mul_add(high - low, low),
        };
        (0..self.searches.len()).step_by(2).map(quantile).collect()
    }
}

/// The digit of the value that has `rank`, and that value's rank among those with its digit.
fn find(counts: &[u64], mut rank: u64) -> Option<(u32, u64)> {
    for (digit, &count) in (0..).zip(counts) {
        if rank < count {
            return Some((digit, rank));
        }
        rank -= count;
    }
    None
}

/// Without `searches`, counts the high digits, and sets the last count if any value has a low one.
/// With them, counts the low digits of the values that have each search's prefix.
#[cube(launch_unchecked)]
fn count_digits(
    voxels: &[f32],
    prefixes: &[u32],
    counts: &mut [Atomic<u32>],
    copies: u32,
    histograms: u32,
    walk: Walk,
    #[comptime] searches: u32,
    #[comptime] skips_zeros: bool,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let first = index % copies * histograms;
        let mut low_bits = 0u32;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let value = voxels[(run.offset + column) as usize];
            if is_present::<f32>(value) && (comptime!(!skips_zeros) || value != 0.0) {
                let key = key_of(value) as u32 ^ SIGN;
                if comptime!(searches == 0) {
                    low_bits |= u32::reinterpret(value) & 0xffff;
                    counts[(first + run.row) as usize * DIGITS + (key >> 16) as usize].fetch_add(1);
                }
                #[unroll]
                for number in 0..searches {
                    let search = run.row * searches + number;
                    if key >> 16 == prefixes[search as usize] {
                        counts[(first + search) as usize * DIGITS + (key & 0xffff) as usize]
                            .fetch_add(1);
                    }
                }
            }
        }
        if low_bits != 0 {
            counts[counts.len() - 1].store(1);
        }
    }
}

//! The kernels of [`Histogram`](super::Histogram). Cubes count parts of a channel into bins of their own.

use cubecl::prelude::*;

use crate::{
    math::{
        missing::is_present,
        summary::{MAXIMUM, MINIMUM, SUMMARY_LEN},
    },
    walk::{Walk, cube},
};

pub(super) const MAX_BINS: u32 = 1 << 16;
const FLOAT_BINS: u32 = 256;

#[derive(CubeType, CubeLaunch)]
pub(super) struct Histograms {
    summary: Box<[f32]>,
    /// Whether a channel has a value that is not whole.
    fractions: Box<[u32]>,
    bins: Box<[Atomic<u32>]>,
    channels: u32,
    parts: u32,
    len: u32,
}

/// Bin `i` has its centre at `least + (i + inset) / per_unit`.
#[derive(CubeType)]
struct Binning {
    least: f32,
    per_unit: f32,
    inset: f32,
    count: u32,
    first: u32,
}

#[cube]
impl Binning {
    /// Where `value` lies, in bins from the first centre, and never beyond the last. A NaN gives 0.
    fn position(&self, value: f32, inset: f32) -> f32 {
        let position = (value - self.least) * self.per_unit - inset;
        let last = (self.count - 1) as f32;
        select(position > 0.0, select(position < last, position, last), 0.0f32)
    }
}

#[cube]
impl Histograms {
    /// The bins of `channel`, which are at most `MAX_BINS` whatever its summary holds.
    fn binning(&self, channel: u32) -> Binning {
        let least = self.summary[channel as usize * SUMMARY_LEN + MINIMUM];
        let span = self.summary[channel as usize * SUMMARY_LEN + MAXIMUM] - least;
        let is_whole = span == 0.0
            || (self.fractions[channel as usize] == 0
                && span > 0.0
                && span <= (MAX_BINS - 1) as f32);
        Binning {
            least,
            per_unit: select(is_whole, 1.0f32, FLOAT_BINS as f32 / span),
            inset: select(is_whole, 0.0f32, 0.5f32),
            count: select(is_whole, span + 1.0, FLOAT_BINS as f32) as u32,
            first: channel * self.parts * MAX_BINS,
        }
    }

    /// The first voxel of a part, and how many it has.
    fn part(&self, task: u32) -> (u32, u32) {
        let stretch = self.len.div_ceil(self.parts);
        let start = (task % self.parts * stretch).min(self.len);
        (task / self.parts * self.len + start, stretch.min(self.len - start))
    }

    fn through(&self, binning: &Binning, bin: u32) -> u32 {
        self.bins[(binning.first + bin) as usize].load()
    }

    /// The first bin whose running count is at least `count`, or else the last.
    fn reaching(&self, binning: &Binning, count: f64) -> u32 {
        let mut low = 0u32;
        let mut high = binning.count - 1;
        while low < high {
            let middle = (low + high) / 2;
            if (self.through(binning, middle) as f64) < count {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}

#[cube(launch_unchecked)]
pub(super) fn find_fractions(image: &[f32], histograms: &mut Histograms) {
    for task in cube::tasks(histograms.channels * histograms.parts) {
        let (first, len) = histograms.part(task);
        let mut step = cube::unit();
        while step < len {
            let value = image[(first + step) as usize];
            if value.floor() < value {
                histograms.fractions[(task / histograms.parts) as usize] = 1;
                break;
            }
            step += cube::size();
        }
    }
}

#[cube(launch_unchecked)]
pub(super) fn count(image: &[f32], histograms: &Histograms) {
    for task in cube::tasks(histograms.channels * histograms.parts) {
        let (binning, own) = (histograms.binning(task / histograms.parts), task * MAX_BINS);
        for bin in cube::share(binning.count) {
            histograms.bins[(own + bin) as usize].store(0);
        }
        cube::sync();
        let (first, len) = histograms.part(task);
        for step in cube::share(len) {
            let value = image[(first + step) as usize];
            if is_present::<f32>(value) {
                cube::increment(
                    &histograms.bins[(own + binning.position(value, 0.0f32) as u32) as usize],
                );
            }
        }
    }
}

#[cube(launch_unchecked)]
pub(super) fn merge(histograms: &Histograms) {
    for channel in cube::tasks(histograms.channels) {
        let binning = histograms.binning(channel);
        for bin in cube::share(binning.count) {
            let mut sum = 0u32;
            for part in 0..histograms.parts {
                sum += histograms.through(&binning, part * MAX_BINS + bin);
            }
            histograms.bins[(binning.first + bin) as usize].store(sum);
        }
        cube::sync();
        cube::cumulate(&histograms.bins, binning.first, binning.count);
    }
}

/// Finds Otsu's threshold. Each unit tries a stretch of the bins.
#[cube(launch_unchecked)]
pub(super) fn split(histograms: &Histograms, thresholds: &mut [f32]) {
    for channel in cube::tasks(histograms.channels) {
        let binning = histograms.binning(channel);
        let (last, stretch) = (binning.count - 1, binning.count.div_ceil(cube::size()));
        let start = (cube::unit() * stretch).min(last);
        let end = (start + stretch).min(last);
        let voxels = histograms.through(&binning, last) as f64;

        // The bins up to `b` add up to `b·through(b)`, less the running counts before `b`.
        let mut own = 0.0f64;
        for bin in start..end {
            own += histograms.through(&binning, bin) as f64;
        }
        let mut earlier = cube::sum_before::<f64>(own);
        let whole = last as f64 * voxels - cube::sum::<f64>(own);
        let mut best = (-1.0f64).runtime();
        let mut best_bin = 0u32;
        for bin in start..end {
            let below = histograms.through(&binning, bin) as f64;
            let lower = bin as f64 * below - earlier;
            let gap = lower / below - (whole - lower) / (voxels - below);
            // scikit-image rounds this product, which decides between near equals.
            let variance = (below as f32 * (voxels - below) as f32) as f64 * gap * gap;
            best_bin = select(variance > best, bin, best_bin);
            best = select(variance > best, variance, best);
            earlier += below;
        }
        let is_best = best == -cube::least::<f64>(-best);
        let bin = cube::least::<u32>(select(is_best, best_bin, u32::MAX));
        if cube::unit() == 0 {
            thresholds[channel as usize] =
                binning.least + (bin as f32 + binning.inset) / binning.per_unit;
        }
    }
}

/// A bin's level is where the reference has the same running share, between its bins that are not empty.
#[cube(launch_unchecked)]
pub(super) fn pair_bins(own: &Histograms, reference: &Histograms, levels: &mut [f32]) {
    for channel in cube::tasks(own.channels) {
        let (from, to) = (own.binning(channel), reference.binning(channel));
        let ratio = reference.through(&to, to.count - 1) as f64
            / own.through(&from, from.count - 1).max(1) as f64;
        for bin in cube::share(from.count) {
            let count = own.through(&from, bin) as f64 * ratio;
            let upper = reference.reaching(&to, count);
            let mut place = upper as f32;
            if upper > 0 {
                let below = reference.through(&to, upper - 1) as f64;
                let gap = (reference.through(&to, upper) as f64 - below).max(1.0f64);
                let lower = reference.reaching(&to, below);
                place = lower as f32 + (upper - lower) as f32 * ((count - below) / gap) as f32;
            }
            levels[(channel * MAX_BINS + bin) as usize] =
                to.least + (place + to.inset) / to.per_unit;
        }
    }
}

#[cube(launch_unchecked)]
pub(super) fn look_up(
    image: &[f32],
    histograms: &Histograms,
    levels: &Sequence<Box<[f32]>>,
    output: &mut [f32],
    walk: Walk,
) {
    let tables = levels.len();
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let binning = histograms.binning(run.row);
        let share = 1.0 / histograms.through(&binning, binning.count - 1) as f32;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let value = image[(run.offset + column) as usize];
            let position = binning.position(value, binning.inset);
            let bin = position as u32;
            let (next, weight) = ((bin + 1).min(binning.count - 1), position - bin as f32);
            let level = if comptime!(tables == 0) {
                let low = histograms.through(&binning, bin) as f32;
                (low + weight * (histograms.through(&binning, next) as f32 - low)) * share
            } else {
                let low = levels[0usize][(run.row * MAX_BINS + bin) as usize];
                low + weight * (levels[0usize][(run.row * MAX_BINS + next) as usize] - low)
            };
            output[(run.offset + column) as usize] = select(is_present::<f32>(value), level, value);
        }
    }
}

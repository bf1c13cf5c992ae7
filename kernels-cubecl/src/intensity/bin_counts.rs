//! The histograms of an array that comes in parts.

use super::{
    histogram::{Histogram, has_fractions},
    histogram_kernels::MAX_BINS,
};
use crate::{DeviceArray, Error, Result, memory::U32};

/// Each channel's running counts over all parts of an array.
///
/// Which bins a channel has is known only once all its values have been seen, so both kinds are
/// counted.
#[derive(Debug, Default)]
pub struct BinCounts {
    has_fractions: Vec<bool>,
    /// The counts in the bins for whole numbers, and in those for other values.
    counts: [Vec<u64>; 2],
}

impl BinCounts {
    /// Counts one part, given the [summary](crate::statistics::summarise) of the whole array. It
    /// waits for the device.
    ///
    /// # Errors
    ///
    /// Unless `part` is `f32` with the channels of the earlier parts, and each has a summary.
    pub fn add(&mut self, part: &DeviceArray, summary: &DeviceArray) -> Result<()> {
        let channels = part.channels();
        if ![0, channels].contains(&self.has_fractions.len()) {
            return Err(Error::Mismatch(format!(
                "{part:?} has other channels than the earlier parts"
            )));
        }
        self.has_fractions.resize(channels, false);
        for (flag, own) in self.has_fractions.iter_mut().zip(has_fractions(part, summary)?) {
            *flag |= own;
        }
        for (totals, as_fractions) in self.counts.iter_mut().zip([false, true]) {
            totals.resize(channels * MAX_BINS as usize, 0);
            if as_fractions || self.has_fractions.contains(&false) {
                let counts = Histogram::running_counts(part, summary, as_fractions)?;
                totals.iter_mut().zip(counts).for_each(|(total, count)| *total += u64::from(count));
            }
        }
        Ok(())
    }

    /// The words of the histograms, for [`Histogram::upload`]. Counts of 2^32 and more are scaled down.
    pub fn finish(&self) -> Vec<u32> {
        let mut words = Vec::from_iter(self.has_fractions.iter().map(|&flag| u32::from(flag)));
        for (channel, &flag) in self.has_fractions.iter().enumerate() {
            let counts =
                &self.counts[usize::from(flag)][channel * MAX_BINS as usize..][..MAX_BINS as usize];
            let total = counts.iter().copied().max().unwrap_or(0);
            let excess = (u64::BITS - total.leading_zeros()).saturating_sub(u32::BITS);
            words.extend(counts.iter().map(|count| (count >> excess) as u32));
        }
        words
    }
}

impl Histogram {
    /// The histograms of which [`BinCounts::finish`] gave the `words`, with the array's `summary`.
    ///
    /// # Errors
    ///
    /// If the words are not those of the summary's channels.
    pub fn upload(words: &[u32], summary: &DeviceArray) -> Result<Self> {
        let (client, channels) = (summary.client(), summary.channels());
        let (flags, counts) = words.split_at(channels.min(words.len()));
        let shape = [1, 1, channels, 1, MAX_BINS as usize];
        let bins = DeviceArray::upload(client, U32, shape, bytemuck::cast_slice(counts))?;
        Self::of_bins(summary, DeviceArray::upload_list(client, flags)?, bins)
    }
}

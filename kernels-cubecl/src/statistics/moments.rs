//! Counts, means, deviations and extremes in `f64`, which can be merged over any number of batches.

use cubecl::prelude::*;

use super::{Counted, counted::Segments};
use crate::{
    DeviceArray, Result,
    memory::F64,
    walk::{items, spread},
};

/// A segment's count, zeros, first value, the sums of the deviations from that and of their
/// squares, its extremes, and 1 if all its values are whole.
const PARTIAL_LEN: usize = 8;

/// What is known of some values.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moments {
    /// How many there are.
    pub count: u64,
    /// How many of them are 0.
    pub zeros: u64,
    /// Their mean, or 0 if there is none.
    pub mean: f64,
    /// The sum of their squared deviations from the mean.
    squares: f64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// Whether all are whole numbers.
    pub are_whole: bool,
}

impl Default for Moments {
    fn default() -> Self {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { count: 0, zeros: 0, mean: 0.0, squares: 0.0, min, max, are_whole: true }
    }
}

impl Moments {
    /// Each channel's moments, from the bytes of some samples of [`Counted::moments`].
    pub fn of_channels(partials: &[u8], channels: usize) -> Vec<Self> {
        let mut all = vec![Self::default(); channels];
        let partials = partials.chunks_exact(PARTIAL_LEN * size_of::<f64>());
        for (channel, partial) in (0..channels).cycle().zip(partials) {
            let [count, zeros, first, sum, squares, min, max, whole]: [f64; PARTIAL_LEN] =
                bytemuck::pod_read_unaligned(partial);
            all[channel] = all[channel].and(Self {
                count: count as u64,
                zeros: zeros as u64,
                mean: first + sum / count,
                squares: (squares - sum * sum / count).max(0.0),
                min,
                max,
                are_whole: whole != 0.0,
            });
        }
        all
    }

    /// The moments of these values and of `other`'s together, by Chan's formula.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        if other.count == 0 || self.count == 0 {
            return if other.count == 0 { self } else { other };
        }
        let (count, apart) = (self.count + other.count, other.mean - self.mean);
        let share = other.count as f64 / count as f64;
        Self {
            count,
            zeros: self.zeros + other.zeros,
            mean: self.mean + apart * share,
            squares: self.squares + other.squares + apart * apart * share * self.count as f64,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            are_whole: self.are_whole && other.are_whole,
        }
    }

    /// The population's standard deviation, or 0 if there is no value.
    pub fn std(&self) -> f64 {
        (self.squares / self.count.max(1) as f64).sqrt()
    }
}

impl Counted<'_> {
    /// The moments of short stretches of each sample, which [`Moments::of_channels`] merges.
    ///
    /// # Errors
    ///
    /// If the voxels are neither `f32` nor `f64`, or the mask or the windows do not fit them.
    pub fn moments(&self) -> Result<DeviceArray> {
        let (client, [samples, channels, ..]) = (self.voxels.client(), self.voxels.shape());
        let (mask, segments, types) = self.args()?;
        let shape = [samples, 1, self.segments(), channels, PARTIAL_LEN];
        let partials = DeviceArray::empty(client, F64, shape)?;
        if partials.is_empty() {
            return Ok(partials);
        }
        let (cubes, units) = spread(client, partials.len() / PARTIAL_LEN);
        // SAFETY: `args` has checked the mask and the windows, and there is a partial for each segment.
        unsafe {
            let (voxels, output) = (self.voxels.arg(), partials.arg());
            sum_segments::launch_unchecked(
                client, cubes, units, voxels, mask, segments, output, types,
            );
        }
        Ok(partials)
    }
}

#[cube(launch_unchecked)]
fn sum_segments<F: Float, Mask: Numeric>(
    voxels: &[F],
    mask: &[Mask],
    segments: &Segments,
    partials: &mut [f64],
    #[define(F, Mask)] _types: [ElemType; 2],
) {
    for number in items(segments.len) {
        let segment = segments.get(number);
        let mut count = 0u32;
        let mut zeros = 0u32;
        // Small deviations from a large mean survive only relative to one of the values.
        let mut first = 0.0f64;
        let mut sum = 0.0f64;
        let mut squares = 0.0f64;
        let mut low = f64::INFINITY.runtime();
        let mut high = f64::NEG_INFINITY.runtime();
        let mut are_whole = true;
        for at in segment.first..segment.end {
            let value = f64::cast_from(voxels[(segment.offset + at) as usize]);
            if segments.counts::<Mask>(&segment, mask, at, value) {
                first = select(count == 0, value, first);
                count += 1;
                zeros += u32::cast_from(value == 0.0);
                sum += value - first;
                squares = fma(value - first, value - first, squares);
                low = select(value < low, value, low);
                high = select(value > high, value, high);
                are_whole = are_whole && value.floor() == value;
            }
        }
        let at = number as usize * PARTIAL_LEN;
        partials[at] = count as f64;
        partials[at + 1] = zeros as f64;
        partials[at + 2] = first;
        partials[at + 3] = sum;
        partials[at + 4] = squares;
        partials[at + 5] = low;
        partials[at + 6] = high;
        partials[at + 7] = f64::cast_from(u32::cast_from(are_whole));
    }
}

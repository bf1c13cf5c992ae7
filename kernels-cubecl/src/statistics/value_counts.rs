//! A fine histogram of each channel, which many batches add to.

use cubecl::prelude::*;

use super::{Counted, counted::Segments};
use crate::{
    DeviceArray, Error, Result, clear,
    memory::{Buffer, U32},
    walk::{items, spread},
};

/// Units add to copies of the histograms, so that they seldom wait for each other at a common value.
const MOST_COPIES: usize = 16;

/// Equal bins whose width is a power of two, and whose edges are multiples of that. So each lies
/// within one bin of any wider set, and a histogram can be coarsened exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bins {
    /// The first bin's lower edge, in widths.
    first: f64,
    /// A bin's width.
    pub width: f64,
}

impl Bins {
    /// The number of bins. Any 16-bit integers get a bin each.
    pub const LEN: usize = 1 << 17;

    /// The finest bins that hold the finite values from `min` to `max`.
    pub fn covering(min: f64, max: f64) -> Self {
        let bins = (Self::LEN - 2) as f64;
        let finest = (min.abs().max(max.abs()) * f64::EPSILON).max(f64::MIN_POSITIVE);
        let width = (max / bins - min / bins).max(finest).log2().ceil().exp2();
        Self { first: (min / width).floor(), width }
    }

    /// The lower edge of bin `number`.
    pub fn edge(&self, number: usize) -> f64 {
        (self.first + number as f64) * self.width
    }

    /// The number of the bin that holds `value`, or else of the nearest.
    pub fn number_of(&self, value: f64) -> usize {
        (((value / self.width).floor() - self.first) as usize).min(Self::LEN - 1)
    }
}

/// How often each channel's values fell into each of its [`Bins`]. A bin holds at most 2^32 − 1.
#[derive(Debug)]
pub struct ValueCounts(DeviceArray);

impl ValueCounts {
    /// Empty histograms for so many `channels`.
    ///
    /// # Errors
    ///
    /// If the device has no room.
    pub fn new(client: &Client, channels: usize) -> Result<Self> {
        let copies = (MOST_COPIES / channels.max(1)).max(1);
        let counts = DeviceArray::empty(client, U32, [1, channels, 1, copies, Bins::LEN])?;
        clear(&counts);
        Ok(Self(counts))
    }

    /// Counts the voxels in their channels' `bins`. A value beyond them counts in the nearest.
    ///
    /// # Errors
    ///
    /// If the voxels or the bins are for other channels, and where [`Counted::moments`] fails.
    pub fn add(&mut self, counted: &Counted<'_>, bins: &[Bins]) -> Result<()> {
        let (client, [_, channels, _, copies, _]) = (self.0.client(), self.0.shape());
        let (voxels, (mask, segments, types)) = (counted.voxels, counted.args()?);
        voxels.expect_on("counting values", client)?;
        if [voxels.shape()[1], bins.len()] != [channels; 2] {
            return Err(Error::Mismatch(format!("{voxels:?} in {channels} histograms")));
        }
        if voxels.is_empty() {
            return Ok(());
        }
        let bins = Buffer::upload(
            client,
            bins.iter().flat_map(|it| [it.width.recip(), it.first]).collect(),
        );
        let (cubes, units) = spread(client, voxels.shape()[0] * channels * counted.segments());
        // SAFETY: `args` has checked the mask and the windows. Each channel has two numbers for its
        // bins, and a histogram in each copy, into which the kernel clamps.
        unsafe {
            count_values::launch_unchecked(
                client,
                cubes,
                units,
                voxels.arg(),
                mask,
                segments,
                bins.arg(size_of::<f64>()),
                self.0.arg(),
                copies as u32,
                types,
            );
        }
        Ok(())
    }

    /// Adds the counts to each channel's `totals`, and starts again from zero.
    ///
    /// # Errors
    ///
    /// If the device has failed.
    pub fn drain_into(&mut self, totals: &mut [Vec<u64>]) -> Result<()> {
        let counts = self.0.to_vec::<u32>()?;
        clear(&self.0);
        let [.., copies, _] = self.0.shape();
        for (totals, counts) in totals.iter_mut().zip(counts.chunks(copies * Bins::LEN)) {
            for copy in counts.chunks(Bins::LEN) {
                totals.iter_mut().zip(copy).for_each(|(total, &count)| *total += u64::from(count));
            }
        }
        Ok(())
    }
}

#[cube(launch_unchecked)]
fn count_values<F: Float, Mask: Numeric>(
    voxels: &[F],
    mask: &[Mask],
    segments: &Segments,
    bins: &[f64],
    counts: &mut [Atomic<u32>],
    copies: u32,
    #[define(F, Mask)] _types: [ElemType; 2],
) {
    for number in items(segments.len) {
        let segment = segments.get(number);
        let channel = segment.channel as usize;
        let (per_width, first) = (bins[2 * channel], bins[2 * channel + 1]);
        let own = (segment.channel * copies + UNIT_POS_X % copies) as usize * Bins::LEN;
        // A run of one value, as in air or a background, is added at once.
        let mut bin = 0u32;
        let mut run = 0u32;
        for at in segment.first..segment.end {
            let value = f64::cast_from(voxels[(segment.offset + at) as usize]);
            if segments.counts::<Mask>(&segment, mask, at, value) {
                let position = (value * per_width).floor() - first;
                let last = comptime!((Bins::LEN - 1) as f64);
                let next = select(position > 0.0, position.min(last), 0.0f64) as u32;
                if next != bin && run > 0 {
                    counts[own + bin as usize].fetch_add(run);
                    run = 0;
                }
                bin = next;
                run += 1;
            }
        }
        counts[own + bin as usize].fetch_add(run);
    }
}

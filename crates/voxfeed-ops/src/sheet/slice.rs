//! Which voxels of a sample are shown.

use std::cmp::Reverse;

use itertools::iproduct;

use super::array::HostArray;

/// A slice is enlarged by a whole factor until its array's longest axis has this many pixels.
const LEGIBLE_SIDE: usize = 192;

/// The point that a sample's slices pass through. It is a share of each axis, so it suits arrays
/// of any size.
#[derive(Clone, Copy)]
pub(super) struct Focus([f64; 3]);

impl Focus {
    pub const MIDDLE: Self = Self([0.5; 3]);

    /// Along each axis, the slice with the most foreground, and among equals the most central one.
    pub fn on_foreground(label: &HostArray, sample: usize) -> Self {
        let lengths @ [depth, height, width] = label.spec().lengths();
        // Channel 0 of a one-hot mask is the background, so the last channel is the safer guide.
        let channel = label.spec().channels() - 1;
        let mut counts = lengths.map(|length| vec![0usize; length]);
        for (z, y, x) in iproduct!(0..depth, 0..height, 0..width) {
            if label.id(sample, channel, [z, y, x]).is_some_and(|id| id != 0) {
                counts.iter_mut().zip([z, y, x]).for_each(|(counts, at)| counts[at] += 1);
            }
        }
        Self(counts.map(|counts| {
            let merit = |&at: &usize| (counts[at], Reverse(at.abs_diff(counts.len() / 2)));
            let best = (0..counts.len()).max_by_key(merit).unwrap_or(0);
            (best as f64 + 0.5) / counts.len() as f64
        }))
    }
}

/// A plane through an array, and the pixels that it takes.
pub(super) struct Slice {
    lengths: [usize; 3],
    /// The axis that the slice cuts across, the one that runs down, and the one that runs along.
    axes: [usize; 3],
    /// The slice's index on the axis that it cuts across.
    index: usize,
    pub height: usize,
    pub width: usize,
}

impl Slice {
    /// The slices across z, y and x. With `max_side` they are scaled to be legible within so many
    /// pixels, and otherwise a voxel is a pixel.
    pub fn through(focus: Focus, lengths: [usize; 3], max_side: Option<usize>) -> [Self; 3] {
        let longest = lengths.into_iter().fold(1, usize::max);
        let side = max_side.map_or(longest, |most| match most / longest {
            0 => most,
            room => longest * LEGIBLE_SIDE.div_ceil(longest).min(room),
        });
        [[0, 1, 2], [1, 0, 2], [2, 0, 1]].map(|axes @ [across, down, along]| {
            let index = (focus.0[across] * lengths[across] as f64) as usize;
            let [height, width] =
                [down, along].map(|axis| (lengths[axis] * side).div_ceil(longest));
            Self { lengths, axes, index, height, width }
        })
    }

    /// The ZYX position of the voxel behind each pixel, row by row.
    pub fn positions(&self) -> impl Iterator<Item = [usize; 3]> {
        let [_, down, along] = self.axes;
        iproduct!(0..self.height, 0..self.width).map(move |(row, column)| {
            let mut position = [self.index; 3];
            position[down] = row * self.lengths[down] / self.height;
            position[along] = column * self.lengths[along] / self.width;
            position
        })
    }
}

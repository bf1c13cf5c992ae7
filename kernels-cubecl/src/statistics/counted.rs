//! Which voxels of a batch enter a sum over many batches.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result,
    memory::{Buffer, F32, F64},
};

/// One unit takes this many voxels of a channel, on any device. So sums do not depend on the device.
const SEGMENT_LEN: usize = 4096;

/// The voxels of a batch that count. Missing ones never do.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Counted<'a> {
    pub(super) voxels: &'a DeviceArray,
    mask: Option<&'a DeviceArray>,
    ignored_id: i64,
    windows: Option<&'a [[f64; 2]]>,
    skips_zeros: bool,
}

impl<'a> Counted<'a> {
    /// All of `voxels`, which are `f32` or `f64`.
    pub fn of(voxels: &'a DeviceArray) -> Self {
        Self { voxels, mask: None, ignored_id: 0, windows: None, skips_zeros: false }
    }

    /// Counts only where `mask` is not 0. It has one channel of integers, and as many slices as the voxels or one.
    pub fn under(self, mask: Option<&'a DeviceArray>) -> Self {
        Self { mask, ..self }
    }

    /// Counts nothing where the mask has `id`, as where it has 0.
    pub fn ignoring(self, id: i64) -> Self {
        Self { ignored_id: id, ..self }
    }

    /// Counts only the values from the start of their channel's window up to, but not at, its end.
    pub fn within(self, windows: &'a [[f64; 2]]) -> Self {
        Self { windows: Some(windows), ..self }
    }

    /// Sets whether voxels that are 0 are left out.
    pub fn skip_zeros(self, skips_zeros: bool) -> Self {
        Self { skips_zeros, ..self }
    }

    /// The segments of each channel of each sample.
    pub(super) fn segments(&self) -> usize {
        self.voxels.shape()[2..].iter().product::<usize>().div_ceil(SEGMENT_LEN)
    }

    /// The kernel's arguments: the mask, the rest, and the types of the voxels and of the mask.
    pub(super) fn args(&self) -> Result<(BufferArg, SegmentsLaunch, [ElemType; 2])> {
        let (voxels, kernel) = (self.voxels, "statistics");
        let [samples, channels, depth, height, width] = voxels.shape();
        if ![F32, F64].contains(&voxels.element()) {
            return Err(Error::WrongType { kernel, found: voxels.element() });
        }
        let mask_depth = if self.mask.is_some_and(|mask| mask.shape()[2] == 1) { 1 } else { depth };
        if let Some(mask) = self.mask {
            if matches!(mask.element(), ElemType::Float(_)) {
                return Err(Error::WrongType { kernel, found: mask.element() });
            }
            mask.expect_on(kernel, voxels.client())?;
            mask.expect_shape(kernel, [samples, 1, mask_depth, height, width])?;
        }
        let everything = vec![[f64::MIN, f64::INFINITY]; channels];
        let windows = self.windows.unwrap_or(&everything);
        if windows.len() != channels {
            return Err(Error::Mismatch(format!("{} windows for {voxels:?}", windows.len())));
        }
        // A window that starts at a finite number leaves out all that is missing.
        let ends = windows.iter().flat_map(|&[start, end]| [start.max(f64::MIN), end]).collect();
        let segments = SegmentsLaunch::new(
            Buffer::upload(voxels.client(), ends).arg(size_of::<f64>()),
            (samples * channels * self.segments()) as u32,
            channels as u32,
            self.segments() as u32,
            (depth * height * width) as u32,
            (mask_depth * height * width) as u32,
            self.ignored_id,
            self.mask.is_some(),
            self.skips_zeros,
        );
        let mask = self.mask.unwrap_or(voxels);
        Ok((mask.arg(), segments, [voxels.element(), mask.element()]))
    }
}

/// The device's side of [`Counted`]. Segments are numbered by sample, position and channel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Segments {
    windows: Box<[f64]>,
    pub len: u32,
    channels: u32,
    per_channel: u32,
    channel_len: u32,
    mask_len: u32,
    ignored_id: i64,
    #[cube(comptime)]
    has_mask: bool,
    #[cube(comptime)]
    skips_zeros: bool,
}

#[derive(CubeType)]
pub(super) struct Segment {
    pub channel: u32,
    /// The index of its channel's first voxel in the batch.
    pub offset: u32,
    pub first: u32,
    pub end: u32,
    mask_offset: u32,
    least: f64,
    limit: f64,
}

#[cube]
impl Segments {
    pub fn get(&self, number: u32) -> Segment {
        let (place, channel) = (number / self.channels, number % self.channels);
        let (sample, first) =
            (place / self.per_channel, place % self.per_channel * SEGMENT_LEN as u32);
        Segment {
            channel,
            offset: (sample * self.channels + channel) * self.channel_len,
            first,
            end: (first + SEGMENT_LEN as u32).min(self.channel_len),
            mask_offset: sample * self.mask_len,
            least: self.windows[2 * channel as usize],
            limit: self.windows[2 * channel as usize + 1],
        }
    }

    /// Whether the voxel `at` of a segment's channel counts, if it has this `value`.
    pub fn counts<Mask: Numeric>(
        &self,
        segment: &Segment,
        mask: &[Mask],
        at: u32,
        value: f64,
    ) -> bool {
        let mut counts = value >= segment.least && value < segment.limit;
        if comptime!(self.skips_zeros) {
            counts = counts && value != 0.0;
        }
        if comptime!(self.has_mask) {
            let mut in_mask = at;
            if at >= self.mask_len {
                in_mask = at % self.mask_len;
            }
            let id = i64::cast_from(mask[(segment.mask_offset + in_mask) as usize]);
            counts = counts && id != 0 && id != self.ignored_id;
        }
        counts
    }
}

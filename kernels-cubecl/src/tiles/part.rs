use std::{array::from_fn, ops::Range};

use cubecl::prelude::*;

use super::copy_box;
use crate::{DeviceArray, Error, Result, walk::WIDEST_VECTOR};

/// The voxels of a whole array that a smaller array holds: a tile, and a halo around it.
///
/// Where a halo wraps around, the part has both ends of that axis and lacks the middle. So every
/// border finds the true edge where it expects it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    whole: [usize; 3],
    /// For each axis, two rising ranges of indices. The second is mostly empty.
    ranges: [[Range<usize>; 2]; 3],
}

impl Part {
    /// The ZYX box of `lengths` at `origin`, as far as it lies in an array of the lengths `whole`.
    pub fn new(whole: [usize; 3], origin: [usize; 3], lengths: [usize; 3]) -> Self {
        let ranges = from_fn(|axis| {
            let end = origin[axis].saturating_add(lengths[axis]).min(whole[axis]);
            [origin[axis].min(end)..end, end..end]
        });
        Self { whole, ranges }
    }

    /// This box with at least `halo` more voxels on each side, as far as there are any. If it
    /// `wraps`, the voxels beyond an edge are those at the other.
    #[must_use]
    pub fn with_halo(&self, halo: [usize; 3], wraps: bool) -> Self {
        let ranges = from_fn(|axis| {
            let (Range { start, end }, len) = (self.ranges[axis][0].clone(), self.whole[axis]);
            let (halo, step) = (halo[axis].min(len), if axis == 2 { WIDEST_VECTOR } else { 1 });
            // Rows of whole vectors are much the faster.
            let step = if halo == 0 { 1 } else { step };
            let aligned = |range: Range<usize>| {
                range.start / step * step..range.end.next_multiple_of(step).min(len)
            };
            let near = aligned(start.saturating_sub(halo)..end + halo);
            let [first, second] = match (wraps && start < halo, wraps && end + halo > len) {
                (true, _) => [near, aligned(len + start - halo..len)],
                (_, true) => [aligned(0..end + halo - len), near],
                _ => return [near.clone(), near.end..near.end],
            };
            if first.end < second.start { [first, second] } else { [0..len, len..len] }
        });
        Self { whole: self.whole, ranges }
    }

    /// The ZYX lengths of an array that holds this part.
    pub fn lengths(&self) -> [usize; 3] {
        self.ranges.each_ref().map(|[first, second]| first.len() + second.len())
    }

    /// The number of voxels in one channel.
    pub fn voxels(&self) -> usize {
        self.lengths().into_iter().fold(1, usize::saturating_mul)
    }

    /// The boxes that make up this part: for each its origin in the whole, and its lengths.
    pub fn boxes(&self) -> impl Iterator<Item = [[usize; 3]; 2]> {
        let range = |corner: usize, axis: usize| &self.ranges[axis][corner >> axis & 1];
        (0..8)
            .map(move |it| [from_fn(|at| range(it, at).start), from_fn(|at| range(it, at).len())])
            .filter(|[_, lengths]| !lengths.contains(&0))
    }

    /// Where this part's array has the voxel at `index` of the whole, which must be one of its own.
    pub fn index_of(&self, index: [usize; 3]) -> [usize; 3] {
        from_fn(|axis| match &self.ranges[axis] {
            [first, second] if second.contains(&index[axis]) => {
                index[axis] - second.start + first.len()
            }
            [first, _] => index[axis].wrapping_sub(first.start),
        })
    }

    /// The voxels of `smaller`, out of an `array` that holds this part.
    ///
    /// # Errors
    ///
    /// If `smaller` reaches beyond the array.
    pub fn cut(&self, array: &DeviceArray, smaller: &Self) -> Result<DeviceArray> {
        if self == smaller {
            return Ok(array.clone());
        }
        let ([samples, channels, ..], [depth, height, width]) = (array.shape(), smaller.lengths());
        let shape = [samples, channels, depth, height, width];
        let cut = DeviceArray::empty(array.client(), array.element(), shape)?;
        for [origin, lengths] in smaller.boxes() {
            copy_box((array, self.index_of(origin)), (&cut, smaller.index_of(origin)), lengths)?;
        }
        Ok(cut)
    }

    pub(crate) fn whole(&self) -> [usize; 3] {
        self.whole
    }

    /// A number whose factors of two divide every place at which a row starts, jumps or ends.
    pub(crate) fn alignment(&self) -> usize {
        let [first, second] = &self.ranges[2];
        self.whole[2] | first.start | first.end | second.start | second.end
    }

    /// The kernel's argument, for an `array` that must hold this part.
    pub(crate) fn arg(&self, array: &DeviceArray) -> Result<DevicePartLaunch> {
        if self.lengths() != array.shape()[2..] || self.whole.iter().any(|&len| len > 1 << 31) {
            return Err(Error::Mismatch(format!("{array:?} is not {self:?}")));
        }
        let axis = |([first, second], whole): (&[Range<usize>; 2], usize)| {
            let [start, seam, gap, whole] =
                [first.start, first.len(), second.start - first.end, whole].map(|it| it as u32);
            PartAxisLaunch::new(start, seam, gap, whole)
        };
        Ok(DevicePartLaunch::new(self.ranges.iter().zip(self.whole).map(axis).collect()))
    }
}

/// The device's side of a [`Part`].
#[derive(CubeType, CubeLaunch)]
pub(crate) struct DevicePart {
    axes: Sequence<PartAxis>,
}

#[derive(CubeType, CubeLaunch)]
struct PartAxis {
    start: u32,
    /// From this index of the part on, `gap` voxels of the whole are left out.
    seam: u32,
    gap: u32,
    whole: u32,
}

#[cube]
impl DevicePart {
    /// The index in the whole array of this part's `index` along `axis`.
    pub fn in_whole(&self, #[comptime] axis: usize, index: u32) -> u32 {
        let along = &self.axes[axis];
        along.start + index + select(index >= along.seam, along.gap, 0u32)
    }

    pub fn whole(&self, #[comptime] axis: usize) -> u32 {
        let along = &self.axes[axis];
        along.whole
    }
}

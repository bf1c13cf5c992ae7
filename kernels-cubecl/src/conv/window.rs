//! A convolution's window, and which of its taps reach which outputs.

use std::array::from_fn;

use itertools::iproduct;

use crate::{Error, Result};

/// Keeps every coordinate far from where 32 bits wrap.
const MAX_PADDING: usize = 1 << 16;

/// How a convolution's window moves, along z, y and x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The taps along each axis.
    pub size: [usize; 3],
    /// The input voxels from one output to the next.
    pub stride: [usize; 3],
    /// The zeros on each side of the input.
    pub padding: [usize; 3],
}

impl Window {
    /// Of a convolution that only mixes each voxel's channels.
    pub const POINT: Self = Self { size: [1; 3], stride: [1; 3], padding: [0; 3] };

    /// Whether the kernels take it: sizes of 1 to 3, strides of 1 or 2, and padding up to 65,536.
    pub fn is_covered(&self) -> bool {
        self.size.iter().all(|size| (1..=3).contains(size))
            && self.stride.iter().all(|stride| (1..=2).contains(stride))
            && self.padding.iter().all(|&padding| padding <= MAX_PADDING)
    }

    /// The extent of the convolution of an input of `extent`, if the window fits in that.
    pub fn output_extent(&self, extent: [usize; 3]) -> Option<[usize; 3]> {
        let along = |axis: usize| {
            let padded = extent[axis].checked_add(self.padding[axis].checked_mul(2)?)?;
            padded.checked_sub(self.size[axis])?.checked_div(self.stride[axis])?.checked_add(1)
        };
        Some([along(0)?, along(1)?, along(2)?])
    }

    /// As [`output_extent`](Self::output_extent), for a window that must be covered too.
    pub(super) fn checked_extent(&self, extent: [usize; 3]) -> Result<[usize; 3]> {
        if !self.is_covered() {
            return Err(Error::Unsupported(format!(
                "a convolution takes sizes of 1 to 3, strides of 1 or 2 and padding up to \
                 {MAX_PADDING}, not {self:?}"
            )));
        }
        self.output_extent(extent).ok_or_else(|| {
            Error::Mismatch(format!("{self:?} does not fit in an input of {extent:?}"))
        })
    }

    pub(super) fn taps(&self) -> usize {
        self.size.iter().product()
    }
}

/// The inputs that each output reads, for a convolution and its transpose alike.
///
/// A transpose with a stride has *phases*: its even and odd outputs along an axis have different
/// taps. Each phase is an ordinary convolution, whose outputs are interleaved with the others'.
#[derive(Clone, Debug)]
pub(super) struct Stencil {
    /// The inputs from one output of a phase to the next.
    pub stride: [usize; 3],
    /// Where the inputs of the first output start.
    pub start: [isize; 3],
    /// The extent of the box that holds an output's inputs.
    pub reach: [usize; 3],
    pub phases: [usize; 3],
    /// In the order of the weights.
    pub taps: Vec<Tap>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tap {
    /// Counted in C order.
    pub phase: usize,
    /// Within the reach.
    pub offset: [usize; 3],
}

impl Stencil {
    pub fn direct(window: Window) -> Self {
        Self {
            stride: window.stride,
            start: window.padding.map(|padding| -(padding as isize)),
            reach: window.size,
            phases: [1; 3],
            taps: places(window.size).map(|offset| Tap { phase: 0, offset }).collect(),
        }
    }

    pub fn transposed(Window { size, stride, padding }: Window) -> Self {
        // A tap takes input `i` to output `(i + shift) · stride + phase`.
        let moved = |axis: usize, tap: usize| tap as isize - padding[axis] as isize;
        let shift = |axis, tap| moved(axis, tap).div_euclid(stride[axis] as isize);
        let phase = |axis, tap| moved(axis, tap).rem_euclid(stride[axis] as isize) as usize;
        let start: [_; 3] = from_fn(|axis| -shift(axis, size[axis] - 1));
        let offset = |axis: usize, tap| (-shift(axis, tap) - start[axis]) as usize;
        let tap = |place: [usize; 3]| Tap {
            phase: (0..3).fold(0, |before, axis| before * stride[axis] + phase(axis, place[axis])),
            offset: from_fn(|axis| offset(axis, place[axis])),
        };
        Self {
            stride: [1; 3],
            start,
            reach: from_fn(|axis| offset(axis, 0) + 1),
            phases: stride,
            taps: places(size).map(tap).collect(),
        }
    }
}

fn places([depth, height, width]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    iproduct!(0..depth, 0..height, 0..width).map(Into::into)
}

//! Arrays of each float type and layout on the device, and their comparison with exact sums.

use half::{bf16, f16};
use itertools::iproduct;
use voxfeed::{
    cubecl::ir::{ElemType, FloatKind},
    kernels::{DeviceArray, StridedArray},
};

use super::reference::{Array, Sum, Sums};
use crate::{reference::indices, support::device};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Float {
    F16,
    BF16,
    F32,
}

impl Float {
    pub const HALVES: &[Self] = &[Self::F16, Self::BF16];

    pub fn element(self) -> ElemType {
        ElemType::Float(match self {
            Self::F16 => FloatKind::F16,
            Self::BF16 => FloatKind::BF16,
            Self::F32 => FloatKind::F32,
        })
    }

    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::F16 => f16::from_f32(value as f32).into(),
            Self::BF16 => bf16::from_f32(value as f32).into(),
            Self::F32 => (value as f32).into(),
        }
    }

    /// The most that rounding to this type changes a number of this `size` or less.
    fn half_ulp(self, size: f64) -> f64 {
        let (digits, least_exponent) = match self {
            Self::F16 => (11, -14.0),
            Self::BF16 => (8, -126.0),
            Self::F32 => (24, -126.0),
        };
        2f64.powi(size.log2().floor().max(least_exponent) as i32 - digits)
    }

    /// `array` on the device, with NaNs in any gaps that `layout` leaves.
    pub fn upload(self, array: &Array, layout: Layout) -> StridedArray {
        let strides = layout.strides(array.shape);
        let mut values = vec![f32::NAN; StridedArray::span(array.shape, strides)];
        for (at, &value) in places(array.shape, strides).zip(&array.values) {
            values[at] = value as f32;
        }
        let shape = [1, 1, 1, 1, values.len()];
        let values = values.into_iter();
        let bytes: Vec<u8> = match self {
            Self::F16 => values.flat_map(|value| f16::from_f32(value).to_ne_bytes()).collect(),
            Self::BF16 => values.flat_map(|value| bf16::from_f32(value).to_ne_bytes()).collect(),
            Self::F32 => values.flat_map(f32::to_ne_bytes).collect(),
        };
        let (client, element) = (device().client(), self.element());
        // A slice starts within its buffer, where vectors are not aligned.
        let skipped = if layout == Layout::Shifted { element.size() } else { 0 };
        let bytes = [vec![0xff; skipped], bytes].concat();
        let whole = [1, 1, 1, 1, bytes.len() / element.size()];
        let whole = DeviceArray::upload(&client, element, whole, &bytes).unwrap();
        let handle = whole.handle().clone().offset_start(skipped as u64);
        let storage = match skipped {
            0 => whole,
            _ => DeviceArray::adopt(&client, handle, element, shape).unwrap(),
        };
        StridedArray::new(storage, array.shape, strides).unwrap()
    }

    /// The values of `array`, which must have this type, in C order.
    pub fn download(self, array: &StridedArray) -> Vec<f64> {
        assert_eq!(array.element(), self.element());
        let storage = array.storage();
        let values: Vec<f64> = match self {
            Self::F16 => storage.to_vec::<f16>().unwrap().into_iter().map(f64::from).collect(),
            Self::BF16 => storage.to_vec::<bf16>().unwrap().into_iter().map(f64::from).collect(),
            Self::F32 => storage.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect(),
        };
        places(array.shape(), array.strides()).map(|at| values[at]).collect()
    }

    /// Says how `actual` differs from `expected`, if it does by more than rounding explains.
    ///
    /// Products of 16-bit floats are exact in `f32`. Each addition then errs by at most an ulp of the
    /// terms' magnitude, since matrix units truncate, and by nothing if the terms `are_integers`.
    /// Rounding the sum to this type adds half an ulp.
    pub fn mismatch(
        self,
        actual: &StridedArray,
        expected: &Sums,
        are_integers: bool,
    ) -> Option<String> {
        if actual.shape() != expected.shape {
            return Some(format!("the shape is {:?}, not {:?}", actual.shape(), expected.shape));
        }
        let agrees = |actual: f64, Sum { value, magnitude, terms }: Sum| {
            if !value.is_finite() {
                return actual == value || actual.is_nan() && value.is_nan();
            }
            let summation = match are_integers && magnitude < f64::from(1 << 24) {
                true => 0.0,
                false => terms as f64 * f64::from(f32::EPSILON) * magnitude,
            };
            (actual - value).abs() <= summation + self.half_ulp(value.abs() + summation)
        };
        let actual = self.download(actual);
        let mut wrong = (0..actual.len()).filter(|&at| !agrees(actual[at], expected.sums[at]));
        let first = wrong.next()?;
        let (count, len) = (wrong.count() + 1, actual.len());
        let (actual, expected) = (actual[first], expected.sums[first].value);
        Some(format!("{count} of {len} are wrong; element {first} is {actual}, not {expected}"))
    }
}

/// How an array lies in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    ChannelsFirst,
    ChannelsLast,
    /// Channels-last, with gaps of 8 elements after each voxel and each row.
    Pitched,
    /// Channels-first, with every other element along x, and gaps after each row.
    Sliced,
    /// Channels-last, from the second element of a buffer on.
    Shifted,
    /// Channels-last, with one sample and one row standing for all.
    Broadcast,
}

impl Layout {
    pub const ALL: [Self; 6] = [
        Self::ChannelsLast,
        Self::ChannelsFirst,
        Self::Pitched,
        Self::Sliced,
        Self::Shifted,
        Self::Broadcast,
    ];

    /// `array` with equal values wherever this layout has only one element for them.
    pub fn constrain(self, mut array: Array) -> Array {
        let strides = self.strides(array.shape);
        let mut stored = vec![None; StridedArray::span(array.shape, strides)];
        for (at, value) in places(array.shape, strides).zip(&mut array.values) {
            *value = *stored[at].get_or_insert(*value);
        }
        array
    }

    fn strides(self, shape: [usize; 5]) -> [usize; 5] {
        // The axes from the innermost on, each with the gap that comes before its next place.
        let axes: &[(usize, usize)] = match self {
            Self::ChannelsFirst => &[(4, 0), (3, 0), (2, 0), (1, 0), (0, 0)],
            Self::ChannelsLast | Self::Shifted => &[(1, 0), (4, 0), (3, 0), (2, 0), (0, 0)],
            Self::Pitched => &[(1, 0), (4, 8), (3, 8), (2, 0), (0, 0)],
            Self::Sliced => &[(4, 1), (3, 3), (2, 0), (1, 0), (0, 0)],
            Self::Broadcast => &[(1, 0), (4, 0), (2, 0)],
        };
        let (mut strides, mut inner) = ([0; 5], 1);
        for &(axis, gap) in axes {
            strides[axis] = inner + gap;
            inner = strides[axis] * shape[axis];
        }
        strides
    }
}

/// Where each element lies in memory, in C order.
fn places(shape: [usize; 5], strides: [usize; 5]) -> impl Iterator<Item = usize> {
    let [samples, channels, extent @ ..] = shape;
    iproduct!(0..samples, 0..channels, indices(extent)).map(move |(sample, channel, [z, y, x])| {
        [sample, channel, z, y, x].iter().zip(strides).map(|(at, stride)| at * stride).sum()
    })
}

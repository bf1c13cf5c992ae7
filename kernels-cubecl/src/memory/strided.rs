//! Arrays whose axes lie in memory in any order, as a model's tensors do.

use cubecl::prelude::*;

use super::DeviceArray;
use crate::{Error, Result};

/// An `[N, C, Z, Y, X]` view of a [`DeviceArray`], with a stride for each axis.
///
/// Every element that it names lies in that array, which is what lets launchers skip bounds checks.
#[derive(Clone, Debug)]
pub struct StridedArray {
    storage: DeviceArray,
    shape: [usize; 5],
    strides: [usize; 5],
}

impl StridedArray {
    /// The view of `storage`, whatever its own shape, with `strides` that count elements.
    ///
    /// # Errors
    ///
    /// If the view has more than 2^31 elements, or reaches past the end of `storage`.
    pub fn new(storage: DeviceArray, shape: [usize; 5], strides: [usize; 5]) -> Result<Self> {
        DeviceArray::checked_len(shape)?;
        if Self::span(shape, strides) > storage.len() {
            return Err(Error::Mismatch(format!(
                "{storage:?} does not hold {shape:?} with strides of {strides:?}"
            )));
        }
        Ok(Self { storage, shape, strides })
    }

    /// The number of elements from the first of a view to its last, both included.
    pub fn span(shape: [usize; 5], strides: [usize; 5]) -> usize {
        if shape.contains(&0) {
            return 0;
        }
        let reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis]);
        (0..5).map(reach).fold(1, usize::saturating_add)
    }

    /// Allocates a channels-last array without gaps, whose contents are unspecified.
    ///
    /// # Errors
    ///
    /// If [`DeviceArray::empty`] fails.
    pub fn channels_last(client: &Client, element: ElemType, shape: [usize; 5]) -> Result<Self> {
        let [_, channels, _, height, width] = shape;
        let storage = DeviceArray::empty(client, element, shape)?;
        let (row, sample) = (width * channels, shape[1..].iter().product());
        Ok(Self { storage, shape, strides: [sample, 1, height * row, row, channels] })
    }

    /// The array that holds the elements. Its own shape says nothing about their order.
    pub fn storage(&self) -> &DeviceArray {
        &self.storage
    }

    /// The client of the device that holds the array.
    pub fn client(&self) -> &Client {
        self.storage.client()
    }

    /// The type of the elements.
    pub fn element(&self) -> ElemType {
        self.storage.element()
    }

    /// The lengths `[N, C, Z, Y, X]`.
    pub fn shape(&self) -> [usize; 5] {
        self.shape
    }

    /// The elements from one place to the next along each axis.
    pub fn strides(&self) -> [usize; 5] {
        self.strides
    }

    /// Whether the view has no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether each voxel's channels lie side by side, and can be read as aligned vectors of `width`.
    pub(crate) fn has_channel_vectors(&self, width: usize) -> bool {
        let start = self.storage.handle().offset_start.unwrap_or(0) as usize;
        let is_aligned =
            |axis: usize| self.shape[axis] == 1 || self.strides[axis].is_multiple_of(width);
        self.shape[1].is_multiple_of(width)
            && self.strides[1] == 1
            && start.is_multiple_of(width * self.element().size())
            && [0, 2, 3, 4].into_iter().all(is_aligned)
    }
}

impl From<DeviceArray> for StridedArray {
    fn from(storage: DeviceArray) -> Self {
        let shape = storage.shape();
        let strides = std::array::from_fn(|axis| shape[axis + 1..].iter().product());
        Self { storage, shape, strides }
    }
}

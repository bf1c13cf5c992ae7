use cubecl::prelude::*;

use crate::{DeviceArray, Error, Result};

/// What a sum becomes, and stays, once it overflows.
pub(crate) const OVERFLOW: u32 = u32::MAX;

/// A count or a sum that stays on the device.
///
/// The launch that makes it cannot know whether it overflows, or whether its results fit their
/// array. [`read`](Self::read) says so. No kernel writes out of bounds in either case.
#[derive(Clone, Debug)]
#[must_use = "only the total tells whether the results are whole"]
pub struct Total {
    array: DeviceArray,
    capacity: usize,
}

impl Total {
    pub(crate) fn new(client: &Client) -> Result<Self> {
        Ok(Self { array: DeviceArray::list(client, 1)?, capacity: usize::MAX })
    }

    /// This total as a count of results that go into `capacity` places.
    pub(crate) fn within(&self, capacity: usize) -> Self {
        Self { capacity, ..self.clone() }
    }

    /// The total as an array of one `u32`, for later kernels. It is `u32::MAX` if the sum has
    /// overflowed.
    ///
    /// Writing to the array changes what [`read`](Self::read) gives, and nothing else.
    pub fn array(&self) -> &DeviceArray {
        &self.array
    }

    /// Waits for the device, and gives the total.
    ///
    /// # Errors
    ///
    /// If the sum has overflowed, the results did not fit their array, or the device has failed.
    pub fn read(&self) -> Result<usize> {
        match self.array.to_vec::<u32>()?[0] {
            OVERFLOW => Err(Error::Overflow),
            count if count as usize > self.capacity => {
                Err(Error::Capacity { count: count as usize, capacity: self.capacity })
            }
            count => Ok(count as usize),
        }
    }
}

#[cube]
pub(crate) fn saturate(sum: u64) -> u32 {
    sum.min(comptime!(u64::from(OVERFLOW))) as u32
}

/// How many results to write into `capacity` places. After an overflow none can be trusted.
#[cube]
pub(crate) fn usable(total: u32, capacity: u32) -> u32 {
    select(total == OVERFLOW, 0, total.min(capacity))
}

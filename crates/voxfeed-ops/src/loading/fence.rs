use cubecl::{
    future::{DynFut, block_on},
    server::ServerError,
};

use crate::{Arrays, Device, Result};

/// The end of all that a thread has launched so far. Any thread can wait for it.
#[must_use]
pub struct Fence(DynFut<Result<(), ServerError>>);

impl Fence {
    /// A fence behind this thread's launches on `device`, which include those that write `arrays`.
    pub fn new(device: &Device, arrays: &Arrays) -> Self {
        Self(device.client().sync_buffers(arrays.iter().map(|(.., image)| image.array.handle())))
    }

    /// Blocks until the device has passed the fence.
    ///
    /// # Errors
    ///
    /// If one of the arrays could not be allocated, or a launch that it depends on has failed.
    pub fn wait(self) -> Result<()> {
        Ok(block_on(self.0)?)
    }
}

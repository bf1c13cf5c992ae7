//! What launchers check of their arrays. Each check is given the kernel's name for its message.

use cubecl::prelude::*;

use super::{DeviceArray, F32, U32};
use crate::{Error, Result};

impl DeviceArray {
    pub(crate) fn expect_u32(&self, kernel: &'static str) -> Result<()> {
        self.expect_element(kernel, U32)
    }

    pub(crate) fn expect_f32(&self, kernel: &'static str) -> Result<()> {
        self.expect_element(kernel, F32)
    }

    fn expect_element(&self, kernel: &'static str, element: ElemType) -> Result<()> {
        if self.element() != element {
            return Err(Error::WrongType { kernel, found: self.element() });
        }
        Ok(())
    }

    pub(crate) fn expect_shape(&self, kernel: &str, shape: [usize; 5]) -> Result<()> {
        if self.shape() != shape {
            let found = self.shape();
            return Err(Error::Mismatch(format!("{kernel} needs {shape:?}, not {found:?}")));
        }
        Ok(())
    }

    /// Refuses an array on another device than `client`'s, for which CubeCL would panic.
    pub(crate) fn expect_on(&self, kernel: &str, client: &Client) -> Result<()> {
        if !self.buffer().is_on(client) {
            return Err(Error::Mismatch(format!("{kernel} needs all its arrays on one device")));
        }
        Ok(())
    }

    /// Checks the device, the type and the shape.
    pub(crate) fn expect_exactly(
        &self,
        kernel: &'static str,
        client: &Client,
        element: ElemType,
        shape: [usize; 5],
    ) -> Result<()> {
        self.expect_on(kernel, client)?;
        self.expect_element(kernel, element)?;
        self.expect_shape(kernel, shape)
    }

    /// Refuses an output that is on another device than `other`, or shares memory with it. A GPU's
    /// kernels are compiled on the promise that nothing which they write has a second name.
    pub(crate) fn expect_apart(&self, kernel: &str, other: &Self) -> Result<()> {
        self.expect_on(kernel, other.client())?;
        if self.buffer().overlaps(other.buffer()) {
            return Err(Error::Mismatch(format!(
                "{kernel} needs an output that shares no memory with its other arrays"
            )));
        }
        Ok(())
    }
}

use std::fmt;

use bytemuck::Pod;
use cubecl::{
    bytes::Bytes,
    ir::FloatKind,
    prelude::*,
    server::{Handle, ServerError},
};

use crate::{Error, Result};

/// Half of what 32 bits index, so that an index plus a stride never wraps.
const MAX_ELEMENTS: usize = 1 << 31;

/// A contiguous `[N, C, Z, Y, X]` array on a device.
///
/// Its buffer is always as long as its shape says, which is what lets launchers skip bounds checks.
/// A clone shares the buffer.
#[derive(Clone)]
pub struct DeviceArray {
    client: Client,
    handle: Handle,
    element: ElemType,
    shape: [usize; 5],
}

impl DeviceArray {
    /// The number of elements in `shape`, unless it is more than an array may have.
    pub fn checked_len(shape: [usize; 5]) -> Result<usize> {
        let len = shape.iter().fold(1usize, |len, &length| len.saturating_mul(length));
        if len > MAX_ELEMENTS {
            return Err(Error::TooManyVoxels { shape });
        }
        Ok(len)
    }

    /// An array whose contents are unspecified.
    pub fn empty(client: &Client, element: ElemType, shape: [usize; 5]) -> Result<Self> {
        let handle = allocate(client, Self::checked_len(shape)? * element.size())?;
        Ok(Self { client: client.clone(), handle, element, shape })
    }

    /// A copy of `bytes` on the device.
    pub fn upload(
        client: &Client,
        element: ElemType,
        shape: [usize; 5],
        bytes: &[u8],
    ) -> Result<Self> {
        if bytes.len() != Self::checked_len(shape)? * element.size() {
            return Err(Error::Mismatch(format!(
                "{} bytes are not {shape:?} of {element}",
                bytes.len()
            )));
        }
        let array = Self::empty(client, element, shape)?;
        client.write(&array.handle, Bytes::from_bytes_vec(bytes.to_vec()));
        Ok(array)
    }

    /// The client of the device that holds the array.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The buffer.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// The type of its elements.
    pub fn element(&self) -> ElemType {
        self.element
    }

    /// `[N, C, Z, Y, X]`.
    pub fn shape(&self) -> [usize; 5] {
        self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Waits for the device, and copies the elements' bytes from it.
    pub fn download(&self) -> Result<Bytes, ServerError> {
        if self.is_empty() {
            return Ok(Bytes::from_bytes_vec(Vec::new()));
        }
        self.client.read_one(self.handle.clone())
    }

    /// The array as a kernel's slice argument.
    pub fn arg(&self) -> BufferArg {
        whole_buffer(self.handle.clone(), self.element.size())
    }

    pub(crate) fn expect_f32(&self, kernel: &'static str) -> Result<()> {
        match self.element {
            ElemType::Float(FloatKind::F32) => Ok(()),
            found => Err(Error::WrongType { kernel, found }),
        }
    }

    pub(crate) fn expect_shape(&self, kernel: &str, shape: [usize; 5]) -> Result<()> {
        if self.shape != shape {
            return Err(Error::Mismatch(format!("{kernel} needs {shape:?}, not {:?}", self.shape)));
        }
        Ok(())
    }

    /// An array of the same type and shape, whose contents are unspecified.
    pub fn empty_like(&self) -> Result<Self> {
        Self::empty(&self.client, self.element, self.shape)
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {}", self.shape, self.element)
    }
}

pub(crate) fn allocate(client: &Client, bytes: usize) -> Result<Handle> {
    let limit = client.properties().memory.max_page_size;
    if bytes as u64 > limit {
        return Err(Error::TooManyBytes { bytes, limit });
    }
    Ok(client.empty(bytes))
}

/// Uploads a few values, without the extra copies of `create_from_slice`.
pub(crate) fn upload<T: Pod + Send + Sync>(client: &Client, values: Vec<T>) -> Handle {
    client.create(Bytes::from_elems(values))
}

/// All of `handle` as a slice of elements of `element_size` bytes.
pub(crate) fn whole_buffer(handle: Handle, element_size: usize) -> BufferArg {
    let len = handle.size_in_used() as usize / element_size;
    // SAFETY: the length is derived from the buffer's own size.
    unsafe { BufferArg::from_raw_parts(handle, len) }
}

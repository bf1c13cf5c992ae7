use std::{
    fmt,
    task::{Context, Waker},
};

use bytemuck::Pod;
use cubecl::{
    bytes::Bytes,
    prelude::*,
    server::{Handle, ServerError},
};
use futures_lite::future::yield_now;

use crate::{
    Error, Result,
    memory::{F32, F64, U32},
    walk::is_cpu,
};

/// Half of what 32 bits index, so that an index plus a stride never wraps.
pub(crate) const MAX_ELEMENTS: usize = 1 << 31;
/// Asking whether an allocation succeeded waits for the device's thread, which slows small batches.
const CHECKED_BYTES: usize = 16 << 20;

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

    /// `[1, 1, 1, 1, len]` of `u32`, whose contents are unspecified.
    pub fn list(client: &Client, len: usize) -> Result<Self> {
        Self::empty(client, U32, [1, 1, 1, 1, len])
    }

    /// `[1, 1, 1, rows, columns]` of `f64`, whose contents are unspecified.
    pub(crate) fn matrix(client: &Client, [rows, columns]: [usize; 2]) -> Result<Self> {
        Self::empty(client, F64, [1, 1, 1, rows, columns])
    }

    /// A copy of `values` on the device, as `[1, 1, 1, 1, len]`.
    pub fn upload_list(client: &Client, values: &[u32]) -> Result<Self> {
        Self::upload(client, U32, [1, 1, 1, 1, values.len()], bytemuck::cast_slice(values))
    }

    /// `[1, 1, 1, 1, len]` of `u32`, in `handle` from byte `start` on.
    pub(crate) fn list_in(client: &Client, handle: &Handle, start: usize, len: usize) -> Self {
        Self::within(client, handle, start, U32, [1, 1, 1, 1, len])
    }

    /// The same for any type and shape.
    pub(crate) fn within(
        client: &Client,
        handle: &Handle,
        start: usize,
        element: ElemType,
        shape: [usize; 5],
    ) -> Self {
        let end = start + shape.iter().product::<usize>() * element.size();
        let rest = handle.size_in_used().checked_sub(end as u64).expect("it lies in the buffer");
        let handle = handle.clone().offset_start(start as u64).offset_end(rest);
        Self { client: client.clone(), handle, element, shape }
    }

    /// Its first elements, as an array of `shape` that shares the buffer.
    pub fn prefix(&self, shape: [usize; 5]) -> Result<Self> {
        let rest = self.len().checked_sub(Self::checked_len(shape)?);
        let rest = rest.ok_or_else(|| Error::Mismatch(format!("{self:?} has no {shape:?}")))?;
        let handle = self.handle.clone().offset_end((rest * self.element.size()) as u64);
        Ok(Self { handle, shape, ..self.clone() })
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

    /// Queues that copy on this thread's stream. Any thread may then call the result, to wait for it.
    pub fn start_download(self) -> impl FnOnce() -> Result<Bytes, ServerError> + Send {
        // CubeCL's future borrows the client, so it lives in one that is run as far as its wait.
        let mut download = Box::pin(async move {
            let read =
                (!self.is_empty()).then(|| self.client.read_async(vec![self.handle.clone()]));
            yield_now().await;
            match read {
                Some(read) => Ok(read.await?.swap_remove(0)),
                None => Ok(Bytes::from_bytes_vec(Vec::new())),
            }
        });
        let _yielded = download.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        move || cubecl::future::block_on(download)
    }

    /// Whether both start at the same place in one buffer.
    pub(crate) fn starts_with(&self, other: &Self) -> bool {
        let (own, other) = (&self.handle, &other.handle);
        own.memory.descriptor() == other.memory.descriptor()
            && own.offset_start == other.offset_start
    }

    pub(crate) fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.download()?))
    }

    /// The array as a kernel's slice argument.
    pub fn arg(&self) -> BufferArg {
        if self.is_empty() {
            // A launch takes no empty allocation, and a kernel's `len` is that of the part in use.
            return whole_buffer(self.client.empty(8).offset_end(8), 1);
        }
        whole_buffer(self.handle.clone(), self.element.size())
    }

    pub(crate) fn expect_u32(&self, kernel: &'static str) -> Result<()> {
        match self.element {
            U32 => Ok(()),
            found => Err(Error::WrongType { kernel, found }),
        }
    }

    pub(crate) fn expect_f32(&self, kernel: &'static str) -> Result<()> {
        match self.element {
            F32 => Ok(()),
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
        self.empty_of(self.element)
    }

    /// The same in another type.
    pub(crate) fn empty_of(&self, element: ElemType) -> Result<Self> {
        Self::empty(&self.client, element, self.shape)
    }

    /// `N · C`.
    pub(crate) fn channels(&self) -> usize {
        self.shape[0].saturating_mul(self.shape[1])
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
    let handle = client.empty(bytes);
    // CUDA reports a failed allocation with the results. The CPU runtime panics in the next launch.
    if is_cpu(client) && bytes >= CHECKED_BYTES && client.check([&handle]).is_err() {
        return Err(Error::OutOfMemory { bytes });
    }
    Ok(handle)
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

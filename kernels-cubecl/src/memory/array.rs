use std::{
    fmt,
    ops::Range,
    task::{Context, Waker},
};

use bytemuck::Pod;
use cubecl::{bytes::Bytes, future::block_on, prelude::*, server::Handle};
use futures_lite::future::yield_now;

use super::{Buffer, F64, U32, buffer::empty_arg, expect_supported, guard};
use crate::{Error, Result, walk::is_cpu};

/// Half of what 32 bits index, so that an index plus a stride never wraps.
pub(crate) const MAX_ELEMENTS: usize = 1 << 31;

/// A contiguous `[N, C, Z, Y, X]` array on a device, of integers or of floats with 16 bits or more.
///
/// Its buffer is always as long as its shape says, which is what lets launchers skip bounds checks.
/// A clone shares the buffer, and a kernel may write through any clone.
#[derive(Clone)]
pub struct DeviceArray {
    client: Client,
    buffer: Buffer,
    element: ElemType,
    shape: [usize; 5],
}

impl DeviceArray {
    /// The number of elements in an array of `shape`.
    ///
    /// # Errors
    ///
    /// If that is more than the 2^31 that an array may have.
    pub fn checked_len(shape: [usize; 5]) -> Result<usize> {
        let len = shape.iter().fold(1usize, |len, &length| len.saturating_mul(length));
        if len > MAX_ELEMENTS {
            return Err(Error::TooManyVoxels { shape });
        }
        Ok(len)
    }

    /// Allocates an array whose contents are unspecified.
    ///
    /// # Errors
    ///
    /// If kernels do not take `element`, or the array has more than 2^31 elements or does not fit the
    /// device. Any function that returns a new array can fail for its size in these two ways.
    pub fn empty(client: &Client, element: ElemType, shape: [usize; 5]) -> Result<Self> {
        expect_supported(client, element)?;
        let buffer = Buffer::new(client, Self::checked_len(shape)? * element.size())?;
        Ok(Self { client: client.clone(), buffer, element, shape })
    }

    /// Allocates an array of the same type and shape, whose contents are unspecified.
    ///
    /// # Errors
    ///
    /// If the device has no room for it.
    pub fn empty_like(&self) -> Result<Self> {
        self.empty_of(self.element)
    }

    /// Allocates an array of the same shape and another type, whose contents are unspecified.
    pub(crate) fn empty_of(&self, element: ElemType) -> Result<Self> {
        Self::empty(&self.client, element, self.shape)
    }

    /// Allocates `[1, 1, 1, 1, len]` of `u32`, whose contents are unspecified.
    ///
    /// # Errors
    ///
    /// If `len` is more than 2^31, or than the device has room for.
    pub fn list(client: &Client, len: usize) -> Result<Self> {
        Self::empty(client, U32, [1, 1, 1, 1, len])
    }

    /// Allocates `[1, 1, 1, rows, columns]` of `f64`, whose contents are unspecified.
    pub(crate) fn matrix(client: &Client, [rows, columns]: [usize; 2]) -> Result<Self> {
        Self::empty(client, F64, [1, 1, 1, rows, columns])
    }

    /// Copies `bytes`, which are the elements in C order, into a new array.
    ///
    /// # Errors
    ///
    /// If their number does not fit `element` and `shape`, or [`empty`](Self::empty) fails.
    pub fn upload(
        client: &Client,
        element: ElemType,
        shape: [usize; 5],
        bytes: &[u8],
    ) -> Result<Self> {
        expect_supported(client, element)?;
        if bytes.len() != Self::checked_len(shape)? * element.size() {
            return Err(Error::Mismatch(format!(
                "{} bytes are not {shape:?} of {element}",
                bytes.len()
            )));
        }
        let array = Self::empty(client, element, shape)?;
        client.write(array.handle(), Bytes::from_bytes_vec(bytes.to_vec()));
        Ok(array)
    }

    /// Copies `values` into a new array of `[1, 1, 1, 1, len]`.
    ///
    /// # Errors
    ///
    /// If they are more than 2^31, or than the device has room for.
    pub fn upload_list(client: &Client, values: &[u32]) -> Result<Self> {
        Self::upload(client, U32, [1, 1, 1, 1, values.len()], bytemuck::cast_slice(values))
    }

    /// The array whose elements lie in C order at the start of another library's buffer.
    ///
    /// # Errors
    ///
    /// If kernels do not take `element`, or the buffer is too short or on another device.
    pub fn adopt(
        client: &Client,
        handle: Handle,
        element: ElemType,
        shape: [usize; 5],
    ) -> Result<Self> {
        expect_supported(client, element)?;
        let buffer = Buffer::adopt(handle);
        if !buffer.is_on(client) || buffer.len() < Self::checked_len(shape)? * element.size() {
            return Err(Error::Mismatch(format!(
                "the buffer does not hold {shape:?} of {element}"
            )));
        }
        Ok(Self::within(client, &buffer, 0, element, shape))
    }

    /// The array that lies in `buffer` from byte `start` on.
    pub(super) fn within(
        client: &Client,
        buffer: &Buffer,
        start: usize,
        element: ElemType,
        shape: [usize; 5],
    ) -> Self {
        let end = start + shape.iter().product::<usize>() * element.size();
        Self { client: client.clone(), buffer: buffer.slice(start..end), element, shape }
    }

    /// The elements in `range`, as a flat list that shares the buffer.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let (start, shape) = (range.start * self.element.size(), [1, 1, 1, 1, range.len()]);
        Self::within(&self.client, &self.buffer, start, self.element, shape)
    }

    /// The first elements, as an array of `shape` that shares the buffer.
    ///
    /// # Errors
    ///
    /// If `shape` has more elements than this array.
    pub fn prefix(&self, shape: [usize; 5]) -> Result<Self> {
        if Self::checked_len(shape)? > self.len() {
            return Err(Error::Mismatch(format!("{self:?} has no {shape:?}")));
        }
        Ok(Self::within(&self.client, &self.buffer, 0, self.element, shape))
    }

    /// The client of the device that holds the array.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// CubeCL's handle of the array's buffer.
    pub fn handle(&self) -> &Handle {
        self.buffer.handle()
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The type of the elements.
    pub fn element(&self) -> ElemType {
        self.element
    }

    /// The lengths `[N, C, Z, Y, X]`.
    pub fn shape(&self) -> [usize; 5] {
        self.shape
    }

    /// The number of channels in the whole batch: `N · C`.
    pub(crate) fn channels(&self) -> usize {
        self.shape[0].saturating_mul(self.shape[1])
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the array has no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether a clone, a [`prefix`](Self::prefix) or a tensor has the same buffer.
    pub fn is_shared(&self) -> bool {
        self.buffer.is_shared()
    }

    /// The array as a kernel's slice argument.
    pub fn arg(&self) -> BufferArg {
        self.arg_of(self.element.size())
    }

    /// The array's bytes as a kernel's slice of `u32`.
    pub(crate) fn words(&self) -> BufferArg {
        self.arg_of(size_of::<u32>())
    }

    fn arg_of(&self, element_size: usize) -> BufferArg {
        // Between guards, even an empty array has an allocation.
        if self.is_empty() && !guard::is_on() {
            return empty_arg(&self.client);
        }
        self.buffer.arg(element_size)
    }

    /// Waits for the device, and copies the elements' bytes from it.
    ///
    /// # Errors
    ///
    /// If the array could not be allocated, or a launch that it depends on has failed.
    pub fn download(&self) -> Result<Bytes> {
        let bytes = self.read()?;
        Ok(if is_cpu(&self.client) { Bytes::from_bytes_vec(bytes.to_vec()) } else { bytes })
    }

    /// Waits for the device, and gives up the array for its elements' bytes.
    ///
    /// On the CPU this spares the copy that [`download`](Self::download) makes, if nothing else has
    /// the buffer.
    ///
    /// # Errors
    ///
    /// If the array could not be allocated, or a launch that it depends on has failed.
    pub fn into_bytes(self) -> Result<Bytes> {
        if is_cpu(&self.client) && !self.is_empty() {
            // A launch holds its buffers until it has run.
            block_on(self.client.sync_buffers([self.handle()]))?;
            if !self.buffer.is_unique() {
                return self.download();
            }
        }
        self.read()
    }

    /// Queues [`into_bytes`](Self::into_bytes) on this thread's stream. Any thread may then call the
    /// result, to wait for the bytes.
    ///
    /// # Errors
    ///
    /// The returned function fails if the array could not be allocated, or a launch that it depends
    /// on has failed.
    pub fn start_download(self) -> impl FnOnce() -> Result<Bytes> + Send {
        // CubeCL's future borrows the client, so it lives in one that is run as far as its wait.
        let mut download = Box::pin(async move {
            if is_cpu(&self.client) || self.is_empty() {
                let bytes = self.into_bytes();
                yield_now().await;
                return bytes;
            }
            let read = self.client.read_async(vec![self.handle().clone()]);
            yield_now().await;
            Ok(read.await?.swap_remove(0))
        });
        let _yielded = download.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        move || block_on(download)
    }

    /// Waits for the device, and copies the array's bytes into values of `T`, whatever its own type.
    ///
    /// # Errors
    ///
    /// If the array could not be allocated, or a launch that it depends on has failed.
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.read()?))
    }

    /// On the CPU these bytes are the buffer itself, so no caller may get them while it can be written.
    fn read(&self) -> Result<Bytes> {
        if self.is_empty() {
            return Ok(Bytes::from_bytes_vec(Vec::new()));
        }
        Ok(self.client.read_one(self.handle().clone())?)
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {}", self.shape, self.element)
    }
}

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{Ordering, fence},
    },
};

use bytemuck::Pod;
use cubecl::{bytes::Bytes, prelude::*, server::Handle};

use super::guard::{self, Guards};
use crate::{Error, Result, walk::is_cpu};

/// Asking whether an allocation succeeded waits for the device's thread, which slows small batches.
const CHECKED_BYTES: usize = 16 << 20;

/// Bytes on a device: an allocation, or a part of one. A clone shares them.
///
/// All of this crate's device memory is allocated here, so that the tests can [guard] it.
#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    handle: Handle,
    guards: Option<Arc<Guards>>,
}

impl Buffer {
    /// Allocates `bytes` whose contents are unspecified.
    pub fn new(client: &Client, bytes: usize) -> Result<Self> {
        let limit = client.properties().memory.max_page_size;
        if bytes as u64 > limit {
            return Err(Error::TooManyBytes { bytes, limit });
        }
        let buffer = Self::allocate(client, bytes);
        // CUDA reports a failed allocation with the results. The CPU runtime panics in the next launch.
        if is_cpu(client) && bytes >= CHECKED_BYTES {
            client.check([&buffer.handle])?;
        }
        Ok(buffer)
    }

    /// Uploads a few `values`, without the extra copies of CubeCL's `create_from_slice`.
    pub fn upload<T: Pod + Send + Sync>(client: &Client, values: Vec<T>) -> Self {
        let bytes = Bytes::from_elems(values);
        if !guard::is_on() {
            return Self { handle: client.create(bytes), guards: None };
        }
        let buffer = Self::allocate(client, bytes.len());
        client.write(&buffer.handle, bytes);
        buffer
    }

    pub fn adopt(handle: Handle) -> Self {
        Self { handle, guards: None }
    }

    fn allocate(client: &Client, bytes: usize) -> Self {
        if !guard::is_on() {
            return Self { handle: client.empty(bytes), guards: None };
        }
        let (handle, guards) = Guards::allocate(client, bytes);
        Self { handle, guards: Some(Arc::new(guards)) }
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.handle.size_in_used() as usize
    }

    /// The bytes in `range`, which must lie in the buffer.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len(), "it lies in the buffer");
        let (before, after) = (range.start as u64, (self.len() - range.end) as u64);
        let handle = self.handle.clone().offset_start(before).offset_end(after);
        Self { handle, guards: self.guards.clone() }
    }

    /// The buffer as a kernel's slice, whose elements have `element_size` bytes.
    pub fn arg(&self, element_size: usize) -> BufferArg {
        slice_arg(self.handle.clone(), element_size)
    }

    pub fn is_on(&self, client: &Client) -> bool {
        self.handle.service == client.service_id()
    }

    /// Whether both start at the same byte of one allocation.
    pub fn starts_with(&self, other: &Self) -> bool {
        self.is_allocated_with(other) && self.range().start == other.range().start
    }

    /// Whether both have a byte in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (own, theirs) = (self.range(), other.range());
        self.is_allocated_with(other) && own.start.max(theirs.start) < own.end.min(theirs.end)
    }

    /// Whether the allocation has another handle, in a clone or a slice or outside this crate.
    pub fn is_shared(&self) -> bool {
        !self.handle.can_mut()
    }

    /// Whether nothing else can write the allocation: no other handle, no argument that was made for
    /// a launch, and no launch that is still to finish.
    pub fn is_unique(&self) -> bool {
        // In this order, since another handle could make an argument between the two looks.
        let is_shared = self.is_shared();
        fence(Ordering::Acquire);
        let is_bound = self.handle.memory.is_bound();
        // CubeCL's counts are relaxed, and we must see what the last other owner wrote.
        fence(Ordering::Acquire);
        !is_shared && !is_bound
    }

    fn is_allocated_with(&self, other: &Self) -> bool {
        self.handle.memory.descriptor() == other.handle.memory.descriptor()
    }

    /// Where the buffer lies in its allocation.
    fn range(&self) -> Range<u64> {
        let start = self.handle.offset_start.unwrap_or(0);
        start..start + self.handle.size_in_used()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(guards) = self.guards.take().and_then(Arc::into_inner) {
            guards.verify(&self.handle);
        }
    }
}

/// A kernel's slice of no elements.
pub(super) fn empty_arg(client: &Client) -> BufferArg {
    // A launch takes no empty allocation, and a kernel's `len` is that of the part in use.
    slice_arg(client.empty(8).offset_end(8), 1)
}

fn slice_arg(handle: Handle, element_size: usize) -> BufferArg {
    let len = handle.size_in_used() as usize / element_size;
    // SAFETY: the length is derived from the handle's own size.
    unsafe { BufferArg::from_raw_parts(handle, len) }
}

//! Pinned host buffers that are reused, because pinning costs ten times as much as the copy.

use std::iter;

use crossbeam_channel::{Receiver, Sender};
use cubecl::{bytes::Bytes, prelude::Client};

use crate::Result;

pub(super) struct Ring {
    client: Client,
    free: Receiver<Bytes>,
    home: Sender<Bytes>,
    buffers: usize,
    buffer_bytes: usize,
    allocated: usize,
    unflushed: usize,
}

/// Part of a buffer, which returns to its ring on drop.
pub(super) struct Lease {
    /// `None` only during `drop`.
    buffer: Option<Bytes>,
    len: usize,
    home: Sender<Bytes>,
}

impl Ring {
    /// A ring whose buffers are made when they are first needed.
    pub fn new(client: Client, buffers: usize, buffer_bytes: usize) -> Self {
        let (home, free) = crossbeam_channel::bounded(buffers);
        Self { client, free, home, buffers, buffer_bytes, allocated: 0, unflushed: 0 }
    }

    /// Room for `len` bytes, unless every buffer is in use.
    pub fn lease(&mut self, len: usize) -> Option<Lease> {
        let buffer = self.free.try_recv().ok().or_else(|| self.grow())?;
        Some(Lease { buffer: Some(buffer), len, home: self.home.clone() })
    }

    fn grow(&mut self) -> Option<Bytes> {
        if self.allocated == self.buffers {
            return None;
        }
        self.allocated += 1;
        let mut buffer = Bytes::from_bytes_vec(vec![0; self.buffer_bytes]);
        // On the CPU there is nothing to pin, and this leaves the buffer as it is.
        self.client.staging(iter::once(&mut buffer), false);
        Some(buffer)
    }

    /// Notes that a lease went to the device, and now and then takes back those that it is done
    /// with.
    pub fn note_upload(&mut self) -> Result<()> {
        self.unflushed += 1;
        // At most twice this many are out, since each stays until the second flush after it.
        if self.unflushed < self.buffers / 8 { Ok(()) } else { self.flush() }
    }

    /// Starts the uploads that were noted.
    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.unflushed) > 0 {
            self.client.flush()?;
        }
        Ok(())
    }

    /// Waits for all uploads, and takes back their buffers, which CubeCL keeps for two flushes.
    pub fn reclaim(&self) -> Result<()> {
        Ok(self.client.flush().and_then(|()| self.client.flush())?)
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // The stream outlives us, and would keep the last leases. A failed device has none to give.
        let _ = self.reclaim();
    }
}

impl Lease {
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Hands the lease to an upload, which drops it once the device has the bytes.
    pub fn into_bytes(self) -> Bytes {
        let property =
            self.buffer.as_ref().map(Bytes::property).expect("a live lease has its buffer");
        Bytes::from_shared(bytes::Bytes::from_owner(self), property)
    }
}

impl AsRef<[u8]> for Lease {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[..self.len])
    }
}

impl AsMut<[u8]> for Lease {
    fn as_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer[..self.len])
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            // If the ring is gone, the buffer is simply freed.
            let _ = self.home.send(buffer);
        }
    }
}

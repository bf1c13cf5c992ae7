use std::fmt;

use cubecl::{future::block_on, prelude::*};
use cubecl_environment::stream::StreamId;

use super::{Buffer, DeviceArray, U32, clear, guard};
use crate::{Error, Result};

/// Suits any vector.
const ALIGNMENT: usize = 256;
/// A tile's status has 31 bits for the epoch of its scan.
const LAST_EPOCH: u32 = (1 << 31) - 1;

/// Working memory on a device, which any number of calls can use in turn.
///
/// Each primitive says how many bytes it needs. That never falls as its input grows, so a scratch
/// for the largest input serves all others. A call from another thread than the last one first waits
/// for that thread's kernels.
pub struct Scratch {
    client: Client,
    buffer: Buffer,
    /// The stream whose kernels may still be using it.
    stream: StreamId,
    /// The words at the start that hold the status of a scan's tiles, and have held nothing else
    /// since they were cleared.
    status_words: usize,
    /// The number of the latest scan.
    epoch: u32,
}

/// The `u32`s that a primitive needs of a [`Scratch`]: for the tile status of its scans, and for lists.
pub(crate) struct Needs<const LISTS: usize> {
    pub status_words: usize,
    pub lists: [usize; LISTS],
}

impl<const LISTS: usize> Needs<LISTS> {
    pub fn bytes(&self) -> usize {
        self.lists.into_iter().map(room).fold(room(self.status_words), usize::saturating_add)
    }
}

/// The bytes that a list of `words` takes.
fn room(words: usize) -> usize {
    words.div_ceil(ALIGNMENT / size_of::<u32>()).saturating_mul(ALIGNMENT)
}

impl Scratch {
    /// Allocates `bytes` on `client`'s device.
    ///
    /// # Errors
    ///
    /// If the device has no room for them in one buffer.
    pub fn new(client: &Client, bytes: usize) -> Result<Self> {
        let (buffer, stream) = (Buffer::new(client, bytes)?, StreamId::current());
        Ok(Self { client: client.clone(), buffer, stream, status_words: 0, epoch: 0 })
    }

    /// The size of the scratch.
    pub fn bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Hands out the lists, whose contents are unspecified, and readies the tile status.
    pub(crate) fn split<const LISTS: usize>(
        &mut self,
        client: &Client,
        needs: Needs<LISTS>,
    ) -> Result<[DeviceArray; LISTS]> {
        if !self.buffer.is_on(client) {
            return Err(Error::Mismatch("the scratch is on another device".into()));
        }
        if needs.bytes() > self.bytes() {
            return Err(Error::Scratch { needed: needs.bytes(), given: self.bytes() });
        }
        for words in needs.lists {
            DeviceArray::checked_len([1, 1, 1, 1, words])?;
        }
        // Kernels trust the indices in their lists, and CubeCL lets two streams write at once.
        if self.stream != StreamId::current() {
            block_on(self.stream.executes(|| client.sync()))?;
            self.stream = StreamId::current();
        }
        if needs.status_words > self.status_words {
            clear(&self.list(0, needs.status_words));
        }
        self.status_words = needs.status_words;
        let mut end = room(needs.status_words);
        Ok(needs.lists.map(|words| {
            end += room(words);
            // Only a list with an allocation of its own has guards on both sides.
            let guarded = guard::is_on().then(|| DeviceArray::list(client, words).ok()).flatten();
            guarded.unwrap_or_else(|| self.list(end - room(words), words))
        }))
    }

    /// At least so many `words` of tile status for one scan, and an epoch that none of them bears.
    pub(crate) fn tile_status(&mut self, words: usize) -> (DeviceArray, u32) {
        assert!(words <= self.status_words, "the scratch was split for this scan");
        let status = self.list(0, self.status_words);
        self.epoch += 1;
        if self.epoch > LAST_EPOCH {
            clear(&status);
            self.epoch = 1;
        }
        (status, self.epoch)
    }

    fn list(&self, start: usize, words: usize) -> DeviceArray {
        DeviceArray::within(&self.client, &self.buffer, start, U32, [1, 1, 1, 1, words])
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a scratch of {} bytes", self.bytes())
    }
}

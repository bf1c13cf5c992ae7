use std::fmt;

use cubecl::{prelude::*, server::Handle};

use crate::{DeviceArray, Error, Result, clear, memory::allocate};

/// A tile's status has 31 bits for its scan's epoch.
const LAST_EPOCH: u32 = (1 << 31) - 1;
/// Suits any vector.
const ALIGNMENT: usize = 256;

/// Working memory for the primitives, which any number of calls on one thread can share.
///
/// Each primitive says how many bytes it needs. That never falls as its input grows, so a scratch
/// for the largest input serves all others.
pub struct Scratch {
    client: Client,
    buffer: Handle,
    bytes: usize,
    /// The words at the start that hold a scan's ledger, and have held nothing else since they were cleared.
    status_words: usize,
    /// The number of the latest scan.
    epoch: u32,
}

/// What a primitive needs: a ledger for scans of up to `scanned` elements, and lists of `u32`.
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
    pub fn new(client: &Client, bytes: usize) -> Result<Self> {
        let buffer = allocate(client, bytes)?;
        Ok(Self { client: client.clone(), buffer, bytes, status_words: 0, epoch: 0 })
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Hands out the lists, whose contents are unspecified, and readies the ledger.
    pub(crate) fn split<const LISTS: usize>(
        &mut self,
        client: &Client,
        needs: Needs<LISTS>,
    ) -> Result<[DeviceArray; LISTS]> {
        if client.service_id() != self.client.service_id() {
            return Err(Error::Mismatch("the scratch is on another device".into()));
        }
        if needs.bytes() > self.bytes {
            return Err(Error::Scratch { needed: needs.bytes(), given: self.bytes });
        }
        for words in needs.lists {
            DeviceArray::checked_len([1, 1, 1, 1, words])?;
        }
        let words = needs.status_words;
        if words > self.status_words {
            clear(&self.list(0, words));
        }
        self.status_words = words;
        let mut end = room(words);
        Ok(needs.lists.map(|words| {
            end += room(words);
            self.list(end - room(words), words)
        }))
    }

    /// The ledger for one scan of `len` elements, and a epoch that none of its entries bears.
    pub(crate) fn tile_status(&mut self, words: usize) -> (DeviceArray, u32) {
        assert!(words <= self.status_words, "the scratch was split for this scan");
        let entries = self.list(0, self.status_words);
        self.epoch += 1;
        if self.epoch > LAST_EPOCH {
            clear(&entries);
            self.epoch = 1;
        }
        (entries, self.epoch)
    }

    fn list(&self, start: usize, words: usize) -> DeviceArray {
        DeviceArray::list_in(&self.client, &self.buffer, start, words)
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a scratch of {} bytes", self.bytes)
    }
}

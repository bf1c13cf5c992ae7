//! A file that is compressed as one stream, such as a `.nii.gz`, and so must be inflated whole.
//!
//! It is inflated into memory, where a reader's cache then keeps it. If it is too large for that cache,
//! or is needed again after the cache has dropped it, it is inflated into a [scratch] file instead.

use std::{
    io::{self, Read, Write},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;

use super::{Storage, StoredBytes, local::zeroed, scratch};
use crate::{Error, Result, codec::StreamCodec, limits::MAX_CHUNK_BYTES, sync::lock};

/// What may follow the bytes that the header claims. All of it is inflated, to reach the checksum.
const MAX_EXCESS_BYTES: u64 = 16 << 20;
const PIECE_BYTES: u64 = 1 << 20;

pub(crate) struct Stream {
    id: u64,
    codec: StreamCodec,
    /// The inflated bytes that are needed.
    len: u64,
    /// The last copy in memory, if there was one. All channels and time points of a file share it.
    in_memory: Mutex<Option<Weak<Vec<u8>>>>,
    /// Held during an inflation, so that a second thread waits for its result.
    inflating: Mutex<()>,
}

struct SharedVec(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedVec {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Stream {
    /// A stream of `stored_len` bytes, whose header claims that it inflates to `len`.
    pub fn new(codec: StreamCodec, stored_len: u64, len: u64) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        codec.check_claim(stored_len, len)?;
        let (id, in_memory, inflating) = (NEXT_ID.fetch_add(1, Relaxed), None.into(), ().into());
        Ok(Self { id, codec, len, in_memory, inflating })
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_on_disk(&self) -> bool {
        scratch::get(self.id).is_some()
    }

    /// The inflated bytes, if a copy still exists.
    pub fn inflated(&self) -> Option<StoredBytes> {
        let in_memory = || lock(&self.in_memory).as_ref()?.upgrade();
        let on_disk = scratch::get(self.id).map(|file| StoredBytes(Storage::Resident(file)));
        on_disk.or_else(|| Some(Bytes::from_owner(SharedVec(in_memory()?)).into()))
    }

    /// Drops a copy on the disk.
    pub fn forget(&self) {
        scratch::remove(self.id);
    }

    /// Inflates `stored`, unless another thread just has. The caller can keep `room` bytes in memory.
    pub fn inflate(&self, stored: &StoredBytes, room: usize) -> Result<Bytes> {
        let _inflating = lock(&self.inflating);
        if let Some(bytes) = self.inflated() {
            return bytes.read();
        }
        let is_repeated = lock(&self.in_memory).is_some();
        if self.len() > room || is_repeated && scratch::has_spare_room(self.len) {
            match scratch::insert(self.id, self.len, |file| self.inflate_into(stored, file)) {
                Ok(outcome) => return outcome,
                Err(error) if self.len() > room.max(MAX_CHUNK_BYTES) => return Err(error),
                Err(error) => tracing::warn!("a compressed file stays in memory: {error}"),
            }
        }
        let (mut bytes, mut decoder) = (zeroed(self.len())?, self.codec.decoder(stored.reader()?));
        self.fill(&mut decoder, &mut bytes)?;
        self.finish(decoder)?;
        let bytes = Arc::new(bytes);
        *lock(&self.in_memory) = Some(Arc::downgrade(&bytes));
        Ok(Bytes::from_owner(SharedVec(bytes)))
    }

    /// The outer error is that of `file`.
    fn inflate_into(&self, stored: &StoredBytes, file: &mut dyn Write) -> io::Result<Result<()>> {
        let mut decoder = self.codec.decoder(stored.reader().map_err(io::Error::other)?);
        let mut piece = vec![0; PIECE_BYTES as usize];
        for start in (0..self.len).step_by(piece.len()) {
            let piece = &mut piece[..PIECE_BYTES.min(self.len - start) as usize];
            if let Err(error) = self.fill(&mut decoder, piece) {
                return Ok(Err(error));
            }
            file.write_all(piece)?;
        }
        Ok(self.finish(decoder))
    }

    fn fill(&self, decoder: &mut dyn Read, out: &mut [u8]) -> Result<()> {
        decoder.read_exact(out).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::corrupt(format!(
                "it is cut short: it inflates to less than the {} bytes that its header claims",
                self.len
            )),
            _ => self.codec.error(error),
        })
    }

    /// Reads on to the stream's end, where the decoder compares the checksum.
    fn finish(&self, decoder: impl Read) -> Result<()> {
        match io::copy(&mut decoder.take(MAX_EXCESS_BYTES), &mut io::sink()) {
            Ok(MAX_EXCESS_BYTES) => Err(Error::corrupt(format!(
                "it inflates far past the {} bytes that its header claims",
                self.len
            ))),
            Ok(_) => Ok(()),
            Err(error) => Err(self.codec.error(error)),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.forget();
    }
}

//! A file that is compressed as one stream, such as a `.nii.gz`, and so must be inflated whole.
//!
//! It is inflated into memory, where a reader's cache then keeps it. If it is too large for that cache,
//! or is needed again after the cache has dropped it, it is inflated into a [scratch] file instead.

use std::{
    io::{self, Read, Write},
    sync::{
        Arc, Mutex, Once, OnceLock, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;

use super::{Storage, StoredBytes, scratch};
use crate::{
    Error, ErrorKind, Result, buffer::zeroed, codec::StreamCodec, limits::MAX_CHUNK_BYTES,
    sync::lock,
};

/// What may follow the bytes that the header claims. All of it is inflated, to reach the checksum.
const MAX_EXCESS_BYTES: u64 = 16 << 20;

pub(crate) struct Stream {
    id: u64,
    codec: StreamCodec,
    /// The inflated bytes that are needed.
    len: u64,
    /// The last copy in memory, if there was one. All channels and time points of a file share it.
    in_memory: Mutex<Option<Weak<Vec<u8>>>>,
    /// Held during an inflation, so that a second thread waits for its result.
    inflating: Mutex<()>,
    damage: OnceLock<Error>,
}

struct SharedVec(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedVec {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Stream {
    /// The memory that an inflation into a scratch file takes.
    pub const PIECE_BYTES: usize = 1 << 20;

    /// A stream of `stored_len` bytes, whose header claims that it inflates to `len`.
    pub fn new(codec: StreamCodec, stored_len: u64, len: u64) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        codec.check_claim(stored_len, len)?;
        let (id, in_memory, inflating) = (NEXT_ID.fetch_add(1, Relaxed), None.into(), ().into());
        Ok(Self { id, codec, len, in_memory, inflating, damage: OnceLock::new() })
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether a scratch file of `len` bytes would displace no other.
    pub fn fits_on_disk(len: usize) -> bool {
        scratch::has_spare_room(len as u64)
    }

    pub fn is_on_disk(&self) -> bool {
        scratch::get(self.id).is_some()
    }

    /// The inflated bytes if a copy still exists, or the error if the stream was found to be corrupt.
    pub fn inflated(&self) -> Result<Option<StoredBytes>> {
        if let Some(damage) = self.damage.get() {
            return Err(Error::clone(damage));
        }
        let in_memory = || lock(&self.in_memory).as_ref()?.upgrade();
        let on_disk = scratch::get(self.id).map(|file| StoredBytes(Storage::Resident(file)));
        Ok(on_disk.or_else(|| Some(Bytes::from_owner(SharedVec(in_memory()?)).into())))
    }

    /// Inflates `stored`, unless another thread just has. The caller can keep `room` bytes in memory.
    pub fn inflate(&self, stored: &StoredBytes, room: usize) -> Result<Bytes> {
        let _inflating = lock(&self.inflating);
        match self.inflated()? {
            Some(bytes) => bytes.read(),
            None => self.inflate_anew(stored, room).inspect_err(|error| self.note_failure(error)),
        }
    }

    /// Keeps an error that another inflation would only give again.
    pub fn note_failure(&self, error: &Error) {
        if error.kind() == ErrorKind::Corrupt {
            self.damage.get_or_init(|| error.clone());
        }
    }

    fn inflate_anew(&self, stored: &StoredBytes, room: usize) -> Result<Bytes> {
        static WARNING: Once = Once::new();
        let is_repeated = lock(&self.in_memory).is_some();
        if self.len() > room || is_repeated && Self::fits_on_disk(self.len()) {
            let write =
                |file: &mut dyn Write| self.inflate_into(stored, file).map_err(io::Error::other);
            let error = match scratch::insert(self.id, self.len, write).map_err(Error::from) {
                Err(error) if error.kind() != ErrorKind::Corrupt => error.context(format!(
                    "cannot inflate {} bytes into {}, for which TMPDIR can name another folder",
                    self.len,
                    scratch::folder().display()
                )),
                outcome => return outcome,
            };
            if self.len() > room.max(MAX_CHUNK_BYTES) {
                return Err(error);
            }
            WARNING.call_once(|| {
                tracing::warn!("compressed scans may be inflated again and again: {error}")
            });
        }
        let (mut bytes, mut decoder) = (zeroed(self.len())?, self.codec.decoder(stored.reader()?));
        self.fill(&mut decoder, &mut bytes)?;
        self.finish(decoder)?;
        let bytes = Arc::new(bytes);
        *lock(&self.in_memory) = Some(Arc::downgrade(&bytes));
        Ok(Bytes::from_owner(SharedVec(bytes)))
    }

    fn inflate_into(&self, stored: &StoredBytes, file: &mut dyn Write) -> Result<()> {
        let (mut decoder, mut piece) =
            (self.codec.decoder(stored.reader()?), vec![0; Self::PIECE_BYTES]);
        for start in (0..self.len()).step_by(piece.len()) {
            let piece = &mut piece[..Self::PIECE_BYTES.min(self.len() - start)];
            self.fill(&mut decoder, piece)?;
            file.write_all(piece)?;
        }
        self.finish(decoder)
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
        scratch::remove(self.id);
    }
}

use std::{
    collections::BTreeMap,
    io::{self, Read, Seek, SeekFrom},
};

use bytes::Bytes;

use crate::{
    Result,
    store::{Location, Span},
};

const LOCAL_WINDOW_BYTES: usize = 4 << 10;
const REMOTE_WINDOW_BYTES: usize = 16 << 10;
const MAX_WINDOW_BYTES: usize = 4 << 20;

/// Reads a file in windows and keeps them, so that a remote header costs a few requests and not thousands.
pub(super) struct Windows {
    location: Location,
    /// By their offsets.
    windows: BTreeMap<u64, Bytes>,
    position: u64,
}

impl Windows {
    pub fn new(location: &Location) -> Self {
        Self { location: location.clone(), windows: BTreeMap::new(), position: 0 }
    }

    /// Some bytes from the position on, unless the file has ended.
    fn ahead(&mut self) -> Result<Bytes> {
        let mut len =
            if self.location.is_remote() { REMOTE_WINDOW_BYTES } else { LOCAL_WINDOW_BYTES };
        if let Some((start, window)) = self.windows.range(..=self.position).next_back() {
            let offset = (self.position - start) as usize;
            if offset < window.len() {
                return Ok(window.slice(offset..));
            }
            // Reading has run off a window's end, as it does in a long table.
            if offset == window.len() {
                len = (2 * window.len()).clamp(len, MAX_WINDOW_BYTES);
            }
        }
        let span = Span::Range(self.position..self.position.saturating_add(len as u64));
        let window = self.location.read_existing(span)?.bytes;
        self.windows.insert(self.position, window.clone());
        Ok(window)
    }
}

impl Read for Windows {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.ahead().map_err(io::Error::other)?.as_ref().read(out)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Windows {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(self.position)
    }
}

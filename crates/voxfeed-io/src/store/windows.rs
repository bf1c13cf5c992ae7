use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Seek, SeekFrom},
};

use bytes::Bytes;

use super::{Location, Span};
use crate::{Error, Result};

const LOCAL_WINDOW_BYTES: usize = 4 << 10;
const REMOTE_WINDOW_BYTES: usize = 16 << 10;
const MAX_WINDOW_BYTES: usize = 4 << 20;

/// Reads a file in windows and keeps them, so that a remote header costs a few requests and not thousands.
pub(crate) struct Windows {
    location: Location,
    /// By their offsets.
    windows: BTreeMap<u64, Bytes>,
    position: u64,
    file_len: Option<u64>,
    failure: Option<Error>,
}

impl Windows {
    pub fn new(location: &Location) -> Self {
        let (windows, position, file_len, failure) = Default::default();
        Self { location: location.clone(), windows, position, file_len, failure }
    }

    /// The length of the file. If nothing was read yet, this reads the first window.
    pub fn file_len(&mut self) -> Result<u64> {
        match self.file_len {
            Some(len) => Ok(len),
            None => self.load(0, self.usual_len()),
        }
    }

    /// The error of the store, if a read has failed. A library that reads through this may
    /// report an outage as a damaged file, or pass over it.
    pub fn failure(&self) -> Option<Error> {
        self.failure.clone()
    }

    fn usual_len(&self) -> usize {
        if self.location.is_remote() { REMOTE_WINDOW_BYTES } else { LOCAL_WINDOW_BYTES }
    }

    /// Reads a window, and gives the length of the file.
    fn load(&mut self, start: u64, len: usize) -> Result<u64> {
        let span = match start {
            0 => Span::First(len as u64),
            _ => Span::Range(start..start.saturating_add(len as u64)),
        };
        let part = self.location.read_existing(span);
        let part = part.inspect_err(|error| self.failure = Some(error.clone()))?;
        self.windows.insert(start, part.bytes);
        Ok(*self.file_len.get_or_insert(part.file_len))
    }

    /// The last window that starts at or before the position, and the position within it.
    fn current(&self) -> (&[u8], usize) {
        let window = self.windows.range(..=self.position).next_back();
        window.map_or((&[], 0), |(start, window)| (window, (self.position - start) as usize))
    }
}

impl BufRead for Windows {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let (window, offset) = self.current();
        if offset >= window.len() && self.file_len.is_none_or(|len| self.position < len) {
            // Reading that runs off a window's end is in a long table, so the next window is larger.
            let len = if offset == window.len() { 2 * window.len() } else { 0 };
            let len = len.clamp(self.usual_len(), MAX_WINDOW_BYTES);
            self.load(self.position, len).map_err(io::Error::other)?;
        }
        let (window, offset) = self.current();
        Ok(window.get(offset..).unwrap_or_default())
    }

    fn consume(&mut self, len: usize) {
        self.position += len as u64;
    }
}

impl Read for Windows {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

impl Seek for Windows {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => {
                self.file_len().map_err(io::Error::other)?.saturating_add_signed(step)
            }
        };
        Ok(self.position)
    }
}

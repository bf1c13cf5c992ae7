//! Compressions that span a whole file, and so can only be undone from its start.

use std::io::{self, BufRead, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use super::{Compression, undecodable};
use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Deflate's longest match, of 258 bytes, takes at least two bits.
const MAX_DEFLATE_RATIO: u64 = 1032;
/// A block of bzip2 holds at most 46 MB, and takes over 20 bytes.
const MAX_BZIP2_RATIO: u64 = 2_300_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StreamCodec {
    Gzip,
    Zlib,
    /// Deflate with no header and no checksum, as in a zip archive.
    Deflate,
    Bzip2,
}

impl StreamCodec {
    /// Gzip if `file` goes on with its magic number, and else `None`.
    ///
    /// A file's name cannot tell, since a server may undo the compression on the way.
    pub fn gzip_in(file: &mut impl BufRead) -> Result<Option<Self>> {
        Ok(file.fill_buf()?.starts_with(&GZIP_MAGIC).then_some(Self::Gzip))
    }

    /// The compression of a chunk that has the same name.
    pub fn compression(self) -> Compression {
        match self {
            Self::Gzip => Compression::Gzip,
            Self::Zlib | Self::Deflate => Compression::Zlib,
            Self::Bzip2 => Compression::Bzip2,
        }
    }

    pub fn decoder<'a>(self, stored: impl BufRead + 'a) -> Box<dyn Read + 'a> {
        match self {
            Self::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(stored)))),
            Self::Zlib => Box::new(ZlibDecoder::new(stored)),
            Self::Deflate => Box::new(DeflateDecoder::new(stored)),
            Self::Bzip2 => Box::new(MultiBzDecoder::new(stored)),
        }
    }

    /// Refuses a header that claims more than `stored_len` bytes can inflate to.
    pub fn check_claim(self, stored_len: u64, claimed: u64) -> Result<()> {
        let ratio = if self == Self::Bzip2 { MAX_BZIP2_RATIO } else { MAX_DEFLATE_RATIO };
        if claimed / ratio > stored_len {
            return Err(Error::corrupt(format!(
                "its header claims {claimed} bytes, which {stored_len} compressed bytes cannot hold"
            )));
        }
        Ok(())
    }

    /// What a failure of the [decoder](Self::decoder) means. One of the store stays as it is.
    pub fn error(self, error: io::Error) -> Error {
        let name = format!("{self:?}").to_lowercase();
        error.downcast().unwrap_or_else(|error: io::Error| undecodable(&name, error))
    }
}

/// The members of a gzip file, one after the other. Like gzip, it ignores whatever else follows them.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            match member.read(out)? {
                0 if !out.is_empty() => {}
                len => return Ok(len),
            }
            let has_next = member.get_mut().fill_buf()?.first() == GZIP_MAGIC.first();
            self.0 = self.0.take().filter(|_| has_next).map(|it| GzDecoder::new(it.into_inner()));
        }
        Ok(0)
    }
}

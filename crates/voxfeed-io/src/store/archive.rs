//! A zip archive as a folder. Its directory is read once, and each file in it by ranges.

use std::{
    collections::BTreeMap,
    io::Read,
    ops::Range,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use zip::{CompressionMethod, ZipArchive, result::ZipError};

use super::{Location, Span, Storage, StoredBytes, Stream, Windows};
use crate::{
    Error, ErrorKind, Result, buffer::zeroed, codec::StreamCodec, limits::MAX_CHUNK_BYTES,
};

const LOCAL_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The fixed part of the header before each file. It ends with the lengths of the two other parts.
const LOCAL_HEADER_BYTES: usize = 30;
/// Room for the header's extra fields, whose length the directory does not tell.
const USUAL_EXTRA_BYTES: u64 = 128;

pub(super) struct Archive {
    pub file: Location,
    /// By their paths. Folders are left out.
    members: BTreeMap<Box<str>, Member>,
}

struct Member {
    header_start: u64,
    stored_len: u64,
    len: u64,
    crc: u32,
    /// `None` if it is encrypted.
    method: Option<CompressionMethod>,
    /// Where its bytes start, once its header has been read.
    start: OnceLock<u64>,
    /// For a deflated file that is read in parts, as a shard is.
    stream: OnceLock<Arc<Stream>>,
}

/// A whole file of an archive. The worker that reads it inflates it, and compares its checksum.
pub(crate) struct ZippedFile {
    pub(super) stored: StoredBytes,
    pub(super) len: usize,
    is_deflated: bool,
    crc: u32,
}

impl Archive {
    pub fn open(file: &Location) -> Result<Self> {
        let mut windows = Windows::new(file);
        let list = |zip: ZipArchive<_>| {
            let mut members = BTreeMap::new();
            for entry in (0..zip.len()).map(|number| zip.by_index_data(number)) {
                let Some(entry) = Some(entry?).filter(|entry| !entry.is_dir()) else { continue };
                let member = Member {
                    header_start: entry.header_start(),
                    stored_len: entry.compressed_size(),
                    len: entry.size(),
                    crc: entry.crc32(),
                    method: Some(entry.compression()).filter(|_| !entry.encrypted()),
                    start: OnceLock::new(),
                    stream: OnceLock::new(),
                };
                // Some tools of Windows write backslashes. Of two files with one path, the later counts.
                let path = entry.name()?.replace('\\', "/");
                members
                    .insert(path.trim_start_matches("./").trim_start_matches('/').into(), member);
            }
            Ok(members)
        };
        let members = ZipArchive::new(&mut windows).and_then(list).map_err(|error: ZipError| {
            let error = Error::caused_by(ErrorKind::Corrupt, error);
            windows
                .failure()
                .unwrap_or(error.context("not a zip archive, or one that is cut short"))
        })?;
        Ok(Self { file: file.clone(), members })
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(AsRef::as_ref)
    }

    /// The bytes of `span` in the file at `path`, and the length of that file.
    pub async fn fetch(&self, path: &str, span: &Span) -> Result<Option<(StoredBytes, u64)>> {
        let Some(member) = self.members.get(path) else { return Ok(None) };
        let is_deflated = match member.method {
            Some(CompressionMethod::STORE) if member.stored_len == member.len => false,
            Some(CompressionMethod::STORE) => {
                return Err(Error::corrupt("the archive gives it two different lengths"));
            }
            Some(CompressionMethod::DEFLATE) => true,
            Some(other) => {
                return Err(Error::unsupported(format!(
                    "the zip compression {other} is not supported, only stored and deflated files"
                )));
            }
            None => return Err(Error::unsupported("it is encrypted")),
        };
        let range = span.within(member.len);
        let bytes = if *span == Span::Whole {
            let stored = self.fetch_stored(path, member).await?;
            let (len, crc) = (member.len as usize, member.crc);
            StoredBytes(Storage::Zipped(Box::new(ZippedFile { stored, len, is_deflated, crc })))
        } else if is_deflated {
            self.inflate_part(path, member, range).await?.into()
        } else {
            let start = self.start_of(member).await?.saturating_add(range.start);
            self.file.fetch_exact(start, range.end - range.start).await?
        };
        Ok(Some((bytes, member.len)))
    }

    async fn start_of(&self, member: &Member) -> Result<u64> {
        if let Some(&start) = member.start.get() {
            return Ok(start);
        }
        let header = self.file.fetch_exact(member.header_start, LOCAL_HEADER_BYTES as u64).await?;
        let len = header_len(&header.read()?).inspect_err(|_| header.discard())?;
        Ok(*member.start.get_or_init(|| member.header_start + len))
    }

    async fn fetch_stored(&self, path: &str, member: &Member) -> Result<StoredBytes> {
        let Member { header_start, stored_len, .. } = *member;
        // One request for the header and the bytes spares a round trip.
        if self.file.is_remote() {
            let guess = (LOCAL_HEADER_BYTES + path.len()) as u64 + USUAL_EXTRA_BYTES;
            let end = header_start.saturating_add(guess).saturating_add(stored_len);
            if let Some(both) = self.file.fetch(Span::Range(header_start..end)).await? {
                let start = header_len(&both.read()?).inspect_err(|_| both.discard())?;
                if start.saturating_add(stored_len) <= both.len() as u64 {
                    return both.slice(start as usize..(start + stored_len) as usize);
                }
            }
        }
        self.file.fetch_exact(self.start_of(member).await?, stored_len).await
    }

    /// Deflate can only be undone from the start, so the whole file is inflated once, onto the disk.
    async fn inflate_part(&self, path: &str, member: &Member, range: Range<u64>) -> Result<Bytes> {
        let stream = Stream::new(StreamCodec::Deflate, member.stored_len, member.len)?;
        let stream = member.stream.get_or_init(|| Arc::new(stream));
        let whole = match stream.inflated()? {
            Some(whole) => whole.read()?,
            None => {
                let whole = stream.inflate(&self.fetch_stored(path, member).await?, 0)?;
                check_crc(&whole, member.crc).inspect_err(|error| stream.note_failure(error))?;
                whole
            }
        };
        Ok(Bytes::copy_from_slice(&whole[range.start as usize..range.end as usize]))
    }
}

impl ZippedFile {
    pub(super) fn read(&self) -> Result<Bytes> {
        if self.len > MAX_CHUNK_BYTES {
            return Err(Error::over_limit("a file in an archive is past the limit of 2 GiB"));
        }
        let bytes = if self.is_deflated {
            let codec = StreamCodec::Deflate;
            codec.check_claim(self.stored.len() as u64, self.len as u64)?;
            let (mut bytes, mut decoder) =
                (zeroed(self.len)?, codec.decoder(self.stored.reader()?));
            decoder.read_exact(&mut bytes).map_err(|error| codec.error(error))?;
            bytes.into()
        } else {
            self.stored.read()?
        };
        check_crc(&bytes, self.crc).map(|()| bytes)
    }
}

fn check_crc(bytes: &[u8], expected: u32) -> Result<()> {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    if crc.sum() != expected {
        return Err(Error::corrupt("its checksum in the zip archive does not match"));
    }
    Ok(())
}

/// The length of the local header that `bytes` start with.
fn header_len(bytes: &[u8]) -> Result<u64> {
    match bytes.first_chunk::<LOCAL_HEADER_BYTES>() {
        Some(header @ &[.., a, b, c, d]) if header.starts_with(LOCAL_SIGNATURE) => {
            let [name, extra] = [[a, b], [c, d]].map(u16::from_le_bytes).map(u64::from);
            Ok(LOCAL_HEADER_BYTES as u64 + name + extra)
        }
        _ => Err(Error::corrupt("the zip archive has no file where its directory says")),
    }
}

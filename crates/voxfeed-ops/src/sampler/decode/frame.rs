//! Finds the streams in a chunk's stored bytes. These are untrusted, so every field is checked.

use std::ops::Range;

use voxfeed_io::compressed::DeviceCompression;
use voxfeed_kernels::decode::{CompressedStream, Method, Shuffle};

/// Stored bytes are cut into streams of this size, so that many planes copy them.
const STORED_STREAM_BYTES: usize = 64 << 10;
const TOO_LONG: &str = "it inflates past its declared size";
const CUT: &str = "its header is corrupt or its data cut short";

/// Blosc 1's container, as c-blosc's README_CHUNK_FORMAT and `blosc_d` define it.
mod blosc {
    pub const HEADER_BYTES: usize = 16;
    pub const VERSION: u8 = 2;
    pub const BYTES_SHUFFLED: u8 = 0x01;
    pub const STORED: u8 = 0x02;
    pub const BITS_SHUFFLED: u8 = 0x04;
    pub const RESERVED: u8 = 0x08;
    pub const UNSPLIT: u8 = 0x10;
    /// The codecs, by the top three bits of the flags.
    pub const CODECS: [&str; 5] = ["blosclz", "lz4", "snappy", "zlib", "zstd"];
    pub const MAX_SPLITS: usize = 16;
    pub const MIN_SPLIT_BYTES: usize = 128;
}

/// Why a chunk has no streams.
pub(super) enum FrameError {
    Corrupt(&'static str),
    /// No kernel decodes this codec within Blosc.
    NoKernel(&'static str),
}

impl From<&'static str> for FrameError {
    fn from(reason: &'static str) -> Self {
        Self::Corrupt(reason)
    }
}

/// The streams of one chunk, whose outputs follow each other.
pub(super) struct Streams {
    /// Each stream's method, its input within the chunk, and the most bytes that it may give.
    pub list: Vec<(Method, Range<usize>, usize)>,
    /// The shuffle that is left to undo after the streams.
    pub shuffle: Option<Shuffle>,
}

impl Streams {
    /// Finds the streams in `bytes`. Their outputs take at most `room` bytes together.
    pub fn find(
        compression: DeviceCompression,
        bytes: &[u8],
        room: usize,
    ) -> Result<Self, FrameError> {
        let one = |method, start, room| Self {
            list: vec![(method, start..bytes.len(), room)],
            shuffle: None,
        };
        match compression {
            DeviceCompression::Plain => Self::stored(0..bytes.len(), room),
            DeviceCompression::Lzw => Ok(one(Method::Lzw, 0, room)),
            DeviceCompression::Lz4 => Ok(one(Method::Lz4, 4, size_at(bytes, 0, room)?)),
            DeviceCompression::Blosc => Self::of_blosc(bytes, room),
        }
    }

    fn stored(input: Range<usize>, room: usize) -> Result<Self, FrameError> {
        if input.len() > room {
            return Err(TOO_LONG.into());
        }
        let stream = |start: usize| {
            let end = input.end.min(start + STORED_STREAM_BYTES);
            (Method::Stored, start..end, end - start)
        };
        let list = input.clone().step_by(STORED_STREAM_BYTES).map(stream).collect();
        Ok(Self { list, shuffle: None })
    }

    fn of_blosc(bytes: &[u8], room: usize) -> Result<Self, FrameError> {
        let &[version, _, flags, element_bytes] = bytes.first_chunk().ok_or(CUT)?;
        let (has, element_bytes) = (|flag: u8| flags & flag != 0, usize::from(element_bytes));
        let (len, block_bytes) = (size_at(bytes, 4, room)?, field_at(bytes, 8)?);
        let is_sound = version == blosc::VERSION
            && !has(blosc::RESERVED)
            && field_at(bytes, 12)? == bytes.len()
            && (1..=room).contains(&block_bytes)
            && element_bytes > 0;
        if !is_sound {
            return Err(CUT.into());
        }
        if has(blosc::STORED) {
            return Self::stored(blosc::HEADER_BYTES..bytes.len(), len);
        }
        match blosc::CODECS.get(usize::from(flags >> 5)).ok_or(CUT)? {
            &"lz4" => {}
            other => return Err(FrameError::NoKernel(other)),
        }
        // Blosc makes no block under 128 bytes. Smaller ones would cost more as streams than as voxels.
        if len.div_ceil(block_bytes) > len / 64 + 256 {
            return Err(CUT.into());
        }

        let may_split = !has(blosc::UNSPLIT)
            && element_bytes <= blosc::MAX_SPLITS
            && block_bytes / element_bytes >= blosc::MIN_SPLIT_BYTES;
        let mut list = Vec::new();
        for (number, start) in (0..len).step_by(block_bytes).enumerate() {
            let block = block_bytes.min(len - start);
            let splits = if may_split && block == block_bytes { element_bytes } else { 1 };
            let mut at = field_at(bytes, blosc::HEADER_BYTES + 4 * number)?;
            for _ in 0..splits {
                let input = at + 4..at + 4 + field_at(bytes, at)?;
                let split = block / splits;
                let method = if input.len() == split { Method::Stored } else { Method::Lz4 };
                at = Some(input.end).filter(|&end| end <= bytes.len()).ok_or(CUT)?;
                list.push((method, input, split));
            }
        }
        let shuffle = if has(blosc::BYTES_SHUFFLED) && element_bytes > 1 {
            Some(Shuffle::bytes(element_bytes, block_bytes))
        } else {
            has(blosc::BITS_SHUFFLED).then(|| Shuffle::bits(element_bytes, block_bytes))
        };
        Ok(Self { list, shuffle })
    }

    /// The streams as a kernel takes them, for a chunk whose stored bytes start at `input`, and
    /// whose decoded ones start at `output`.
    pub fn at(&self, input: usize, mut output: usize) -> impl Iterator<Item = CompressedStream> {
        self.list.iter().map(move |(method, within, room)| {
            output += room;
            CompressedStream::new(
                *method,
                input + within.start..input + within.end,
                output - room..output,
            )
        })
    }
}

fn field_at(bytes: &[u8], offset: usize) -> Result<usize, &'static str> {
    let field = bytes.get(offset..).and_then(<[u8]>::first_chunk).ok_or(CUT)?;
    Ok(u32::from_le_bytes(*field) as usize)
}

fn size_at(bytes: &[u8], offset: usize, room: usize) -> Result<usize, &'static str> {
    Some(field_at(bytes, offset)?).filter(|&size| size <= room).ok_or(TOO_LONG)
}

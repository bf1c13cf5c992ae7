//! The list of streams that one launch decompresses.

use std::ops::Range;

use cubecl::prelude::*;

use super::{check_ranges, lz4, lzw};
use crate::{
    DeviceArray, Result,
    walk::{cube, plane},
};

/// The length that [`decompress`] reports for a stream that breaks the rules of its format.
pub const CORRUPT: u32 = u32::MAX;
const FIELDS: usize = 5;

/// How a stream is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// TIFF's LZW. As in libtiff, a full output ends the stream, and so does the end of its input.
    Lzw,
    /// One LZ4 block.
    Lz4,
    /// No compression.
    Stored,
}

/// Compressed bytes that need no others to be decoded.
#[derive(Clone, Debug)]
pub struct CompressedStream {
    method: Method,
    input: Range<usize>,
    output: Range<usize>,
}

impl CompressedStream {
    /// The stream at the range `input` of the compressed bytes, which may fill the range `output`
    /// of the decoded ones.
    pub fn new(method: Method, input: Range<usize>, output: Range<usize>) -> Self {
        Self { method, input, output }
    }
}

/// Decompresses `streams` from `packed` into `bytes`, where their outputs should not overlap.
///
/// The result has a `u32` for each stream: the number of bytes that it gave, or [`CORRUPT`].
///
/// # Errors
///
/// If the arrays are not `u8` or share memory, or a stream's range does not lie in its array.
pub fn decompress(
    packed: &DeviceArray,
    streams: &[CompressedStream],
    bytes: &DeviceArray,
) -> Result<DeviceArray> {
    check_ranges(packed, streams.iter().map(|stream| stream.input.clone()))?;
    check_ranges(bytes, streams.iter().map(|stream| stream.output.clone()))?;
    bytes.expect_apart("decompression", packed)?;
    let fields = |CompressedStream { method, input, output }: &CompressedStream| -> [u32; FIELDS] {
        [*method as usize, input.start, input.end, output.start, output.len()].map(|it| it as u32)
    };
    let (client, count) = (bytes.client(), streams.len());
    let table = DeviceArray::upload_list(client, &Vec::from_iter(streams.iter().flat_map(fields)))?;
    let lengths = DeviceArray::list(client, count)?;
    let list = || StreamTableLaunch::new(table.arg(), lengths.arg(), count as u32);
    let lzw_streams = streams.iter().filter(|stream| stream.method == Method::Lzw).count();
    // SAFETY: each stream's ranges lie in the arrays, and the kernels check every access against them.
    unsafe {
        if lzw_streams > 0 {
            let (cubes, units) = cube::geometry(client, count);
            lzw::decode::launch_unchecked(client, cubes, units, packed.arg(), list(), bytes.arg());
        }
        if lzw_streams < count {
            let (cubes, units) = plane::geometry(client, count);
            lz4::decode::launch_unchecked(client, cubes, units, packed.arg(), list(), bytes.arg());
        }
    }
    Ok(lengths)
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct StreamTable {
    table: Box<[u32]>,
    lengths: Box<[u32]>,
    pub count: u32,
}

/// Where a stream lies.
#[derive(CubeType)]
pub(super) struct Extent {
    pub input_start: u32,
    pub input_end: u32,
    pub output_start: u32,
    /// The most bytes that the stream may give.
    pub room: u32,
}

#[cube]
impl StreamTable {
    pub fn has_method(&self, number: u32, #[comptime] method: Method) -> bool {
        self.table[number as usize * FIELDS] == comptime!(method as u32)
    }

    pub fn extent(&self, number: u32) -> Extent {
        let row = number as usize * FIELDS;
        Extent {
            input_start: self.table[row + 1],
            input_end: self.table[row + 2],
            output_start: self.table[row + 3],
            room: self.table[row + 4],
        }
    }

    pub fn report(&mut self, number: u32, len: u32) {
        self.lengths[number as usize] = len;
    }
}

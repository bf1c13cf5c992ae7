//! Decodes the chunks of one group.

use std::ops::Range;

use cubecl::{bytes::Bytes, prelude::Client};
use rustc_hash::FxHashMap;
use voxfeed_io::{
    DataType,
    codec::Predictor,
    compressed::{
        CompressedBytes, CompressedChunk, DecodedLen, DeviceCodecs, FetchedGroup, RequestedChunk,
    },
    source::ChunkLayout,
};
use voxfeed_kernels::{
    DeviceArray,
    decode::{self, CORRUPT, CompressedStream, Differences, Shuffle},
};

use super::frame::{FrameError, Streams};
use crate::{Error, Result, image::element_type, sampler::ring::Lease};

pub(super) struct Unpacked {
    pub bytes: DeviceArray,
    pub chunks: Vec<(RequestedChunk, ChunkState)>,
}

pub(super) enum ChunkState {
    Absent,
    /// The layout's `skip` counts from the start of the group's bytes.
    Decoded(ChunkLayout),
    Failed(Error),
}

/// What follows the decompression of a chunk of `len` bytes. Equal ones share their launches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PostFilters {
    len: usize,
    differences: Option<Differences>,
    shuffle: Option<Shuffle>,
}

/// A chunk whose streams are listed.
struct Listed {
    requested: RequestedChunk,
    streams: Range<usize>,
    start: usize,
    decoded_len: DecodedLen,
    filters: PostFilters,
    layout: ChunkLayout,
}

/// All that one launch decompresses.
#[derive(Default)]
struct StreamBatch {
    streams: Vec<CompressedStream>,
    chunks: Vec<Listed>,
    /// The chunks that did not fit the group's buffer, and are uploaded after it.
    spilled: Vec<bytes::Bytes>,
    packed_len: usize,
    voxel_size: usize,
    len: usize,
}

impl Unpacked {
    /// Decodes a group. It waits for the decompression, since only the streams' lengths tell which
    /// chunks are sound.
    pub fn of(client: &Client, group: FetchedGroup<Lease>, voxel_size: usize) -> Result<Self> {
        let FetchedGroup { mut buffer, len, chunks: arrivals } = group;
        buffer.truncate(len);
        let (mut batch, mut chunks) =
            (StreamBatch { packed_len: len, voxel_size, ..StreamBatch::default() }, Vec::new());
        for (requested, packed) in arrivals {
            match packed {
                Ok(Some(packed)) => chunks.extend(batch.add(requested, packed, buffer.as_ref())),
                Ok(None) => chunks.push((requested, ChunkState::Absent)),
                Err(error) => chunks.push((requested, ChunkState::Failed(error.into()))),
            }
        }

        // Unshuffled chunks go to a second half.
        let is_shuffled = batch.chunks.iter().any(|chunk| chunk.filters.shuffle.is_some());
        let bytes = bytes(client, batch.len * if is_shuffled { 2 } else { 1 })?;
        let lengths = batch.decompress(buffer, &bytes)?;
        let mut starts = FxHashMap::<PostFilters, Vec<usize>>::default();
        for Listed { requested, streams, start, decoded_len, filters, mut layout } in batch.chunks {
            let outcome = match check(&lengths[streams], &decoded_len) {
                Ok(()) => {
                    starts.entry(filters).or_default().push(start);
                    layout.skip += start + filters.shuffle.map_or(0, |_| batch.len);
                    ChunkState::Decoded(layout)
                }
                Err(error) => ChunkState::Failed(requested.fail(error).into()),
            };
            chunks.push((requested, outcome));
        }
        for (PostFilters { len, differences, shuffle }, starts) in starts {
            if let Some(differences) = differences {
                decode::accumulate(&bytes, &starts, len, differences)?;
            }
            if let Some(shuffle) = shuffle {
                decode::unshuffle(&bytes, &starts, len, batch.len, shuffle)?;
            }
        }
        Ok(Self { bytes, chunks })
    }
}

impl StreamBatch {
    /// Lists a chunk, or else returns its failure.
    fn add(
        &mut self,
        requested: RequestedChunk,
        packed: CompressedChunk,
        buffer: &[u8],
    ) -> Option<(RequestedChunk, ChunkState)> {
        let CompressedChunk { bytes, codecs, decoded_len, mut layout } = packed;
        let (input, stored) = match &bytes {
            CompressedBytes::InBuffer(range) => (range.start, &buffer[range.clone()]),
            CompressedBytes::Spilled(bytes) => (self.packed_len, &bytes[..]),
        };
        // The decoded bytes are read as voxels, and a format may put any number of bytes before a chunk's first.
        let start = (self.len + layout.skip).next_multiple_of(self.voxel_size) - layout.skip;
        let len = decoded_len.max();
        let streams = match Streams::find(codecs.compression, stored, len) {
            Ok(streams) => streams,
            Err(error) => {
                let error = requested.fail(match error {
                    FrameError::Corrupt(reason) => voxfeed_io::Error::corrupt(reason),
                    FrameError::NoKernel(codec) => {
                        DeviceCodecs::no_kernel(&format!("{codec} within Blosc"))
                    }
                });
                return Some((requested, ChunkState::Failed(error.into())));
            }
        };
        let filters = match codecs.predictor {
            Some(predictor) => {
                // Predictor 3 puts the most significant byte first, whatever the file's order.
                layout.big_endian |= predictor.is_for_floats;
                PostFilters::of_predictor(predictor, len)
            }
            None => PostFilters { len, differences: None, shuffle: streams.shuffle },
        };
        let first = self.streams.len();
        self.streams.extend(streams.at(input, start));
        let streams = first..self.streams.len();
        self.chunks.push(Listed { requested, streams, start, decoded_len, filters, layout });
        self.len = (start + len).next_multiple_of(self.voxel_size);
        if let CompressedBytes::Spilled(bytes) = bytes {
            self.packed_len += bytes.len();
            self.spilled.push(bytes);
        }
        None
    }

    /// Decompresses all streams into `decoded`, and returns each one's length.
    fn decompress(&mut self, buffer: Lease, decoded: &DeviceArray) -> Result<Vec<u32>> {
        if self.streams.is_empty() {
            return Ok(Vec::new());
        }
        let (client, mut start) = (decoded.client(), 0);
        let packed = bytes(client, self.packed_len)?;
        let spilled = self.spilled.drain(..).map(|bytes| Bytes::from_bytes_vec(bytes.into()));
        for part in [buffer.into_bytes()].into_iter().chain(spilled).filter(|it| !it.is_empty()) {
            let (before, after) = (start, self.packed_len - start - part.len());
            start += part.len();
            let stretch = packed.handle().clone().offset_start(before as u64);
            client.write(&stretch.offset_end(after as u64), part);
        }
        let lengths = decode::decompress(&packed, &self.streams, decoded)?;
        client.check([decoded.handle()])?;
        Ok(lengths.to_vec()?)
    }
}

impl PostFilters {
    fn of_predictor(predictor: Predictor, len: usize) -> Self {
        let Predictor { row_bytes, samples_per_pixel: samples, sample_bytes, .. } = predictor;
        // Predictor 3 takes differences of single bytes, once it has grouped a row's by significance.
        let unit = if predictor.is_for_floats { 1 } else { sample_bytes };
        let pixels = row_bytes / (samples * unit);
        Self {
            len,
            differences: Some(Differences::new(pixels, samples, unit, predictor.big_endian)),
            shuffle: predictor.is_for_floats.then(|| Shuffle::bytes(sample_bytes, row_bytes)),
        }
    }
}

/// A chunk of several streams must fill its room, so their sum is right only if each one is.
fn check(lengths: &[u32], decoded_len: &DecodedLen) -> voxfeed_io::Result<()> {
    if lengths.contains(&CORRUPT) {
        return Err(voxfeed_io::Error::corrupt("its compressed data is corrupt or cut short"));
    }
    decoded_len.check(lengths.iter().map(|&len| len as usize).sum())
}

pub(super) fn bytes(client: &Client, len: usize) -> Result<DeviceArray> {
    Ok(DeviceArray::empty(client, element_type(DataType::U8)?, [1, 1, 1, 1, len])?)
}

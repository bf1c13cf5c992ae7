//! The bytes of Zarr's sharding codec: compressed chunks, and an index at the end.

use std::{cell::RefCell, io};

use rayon::prelude::*;
use serde_json::{Value, json};
use zstd::bulk::Compressor;

use super::{ArraySpec, zarr};
use crate::{Block, array::is_all};

const ENTRY_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
/// No thread keeps its buffers for a chunk that is larger.
const KEPT_BYTES: usize = 4 << 20;

/// A chunk's index in the array's grid, and its bytes.
pub(super) type Compressed = ([u64; 4], Vec<u8>);

/// The metadata of a sharded array.
pub(super) fn metadata(
    spec: &ArraySpec,
    chunk_shape: [usize; 4],
    shard_shape: [usize; 4],
) -> Value {
    let codecs = json!([{
        "name": "sharding_indexed",
        "configuration": {
            "chunk_shape": spec.select(1, chunk_shape),
            "codecs": zarr::chunk_codecs(),
            "index_codecs": [
                { "name": "bytes", "configuration": { "endian": "little" } },
                { "name": "crc32c" },
            ],
            "index_location": "end",
        },
    }]);
    zarr::metadata(spec, shard_shape, codecs)
}

/// Compresses the chunks of `wanted` on all cores, in C order, out of the `voxels` of `block`. Those
/// of nothing but the fill value are left out.
pub(super) fn compress(
    spec: &ArraySpec,
    chunk_shape: [usize; 4],
    wanted: Block,
    (block, voxels): (Block, &[u8]),
) -> io::Result<Vec<Compressed>> {
    let indices = Vec::from_iter(wanted.cells(chunk_shape));
    let compress = |index, Workspace { compressor, chunk, compressed }: &mut Workspace| {
        let cell = Block::cell(index, chunk_shape);
        chunk.resize(cell.voxels() * spec.data_type.size(), 0);
        if cell.intersect(&block) != Some(cell) {
            *chunk = spec.fill.repeat(cell.voxels());
        }
        block.copy_into(voxels, &cell, chunk, spec.data_type.size());
        (!is_all(chunk, &spec.fill)).then(|| {
            compressed.clear();
            compressed.reserve(zstd::zstd_safe::compress_bound(chunk.len()));
            compressor.compress_to_buffer(chunk, compressed)?;
            Ok((index, compressed.clone()))
        })
    };
    let is_kept = chunk_shape.iter().product::<usize>() * spec.data_type.size() <= KEPT_BYTES;
    let each = |index| match is_kept {
        true => WORKSPACE.with_borrow_mut(|workspace| compress(index, workspace)),
        false => compress(index, &mut Workspace::new()),
    };
    indices.into_par_iter().filter_map(each).collect()
}

/// What a thread keeps between chunks, since fresh pages cost about as much as compressing them.
struct Workspace {
    compressor: Compressor<'static>,
    chunk: Vec<u8>,
    compressed: Vec<u8>,
}

impl Workspace {
    fn new() -> Self {
        let mut compressor = Compressor::new(zarr::ZSTD_LEVEL).expect("zstd has this level");
        compressor.include_checksum(true).expect("zstd has checksums");
        Self { compressor, chunk: Vec::new(), compressed: Vec::new() }
    }
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::new(Workspace::new());
}

/// Where each chunk lies in its shard.
pub(super) struct ShardIndex {
    /// The shard's chunks along each axis.
    counts: [usize; 4],
    /// Each chunk's offset and length, as they are stored.
    pub entries: Vec<u8>,
}

impl ShardIndex {
    /// An index without any chunk.
    pub fn new(counts: [usize; 4]) -> Self {
        // All ones mark an absent chunk.
        Self { counts, entries: vec![0xff; counts.iter().product::<usize>() * ENTRY_BYTES] }
    }

    /// The index at the end of the bytes of a `shard`, unless it is damaged.
    pub fn of_shard(counts: [usize; 4], shard: &[u8]) -> Option<Self> {
        let stored = &shard[shard.len().checked_sub(Self::new(counts).stored_len())?..];
        let (entries, checksum) = stored.split_last_chunk::<CHECKSUM_BYTES>()?;
        (crc32c::crc32c(entries).to_le_bytes() == *checksum)
            .then(|| Self { counts, entries: entries.into() })
    }

    pub fn stored_len(&self) -> usize {
        self.entries.len() + CHECKSUM_BYTES
    }

    /// Notes `chunks`, which follow each other from `offset` on.
    pub fn add(&mut self, mut offset: u64, chunks: &[Compressed]) {
        for (position, bytes) in chunks {
            let (start, entry) = (self.start_of(*position), [offset, bytes.len() as u64]);
            self.entries[start..][..ENTRY_BYTES]
                .copy_from_slice(entry.map(u64::to_le_bytes).as_flattened());
            offset += bytes.len() as u64;
        }
    }

    /// The bytes of the chunk at `position` in the array's grid, if `shard` has it.
    pub fn chunk<'a>(&self, position: [u64; 4], shard: &'a [u8]) -> Option<&'a [u8]> {
        let entry = &self.entries[self.start_of(position)..][..ENTRY_BYTES];
        let [offset, len]: [u64; 2] = bytemuck::pod_read_unaligned(entry);
        shard.get(offset as usize..)?.get(..len as usize)
    }

    fn start_of(&self, position: [u64; 4]) -> usize {
        let axes = position.iter().zip(self.counts);
        axes.fold(0, |number, (&at, count)| number * count + at as usize % count) * ENTRY_BYTES
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        let checksum = crc32c::crc32c(&self.entries);
        self.entries.extend(checksum.to_le_bytes());
        self.entries
    }
}

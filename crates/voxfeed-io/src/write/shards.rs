//! A sharded Zarr v3 array that is written in whole chunks, in any order.
//!
//! New chunks overwrite the index at the end of their shard, and a new index follows them. So a
//! shard is never in memory, and the order of writing can follow the input's chunks.

use std::{
    array::from_fn,
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::json;
use zstd::bulk::Compressor;

use super::{ArraySpec, zarr};
use crate::{Block, array::is_all};

const CHUNKS_ALONG_SHARD: usize = 8;
const ENTRY_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;

pub(super) struct ShardedArray {
    pub path: PathBuf,
    pub chunk_shape: [usize; 4],
    spec: ArraySpec,
    /// The time point that it writes.
    time: u64,
    /// A shard's chunks along each axis.
    counts: [usize; 4],
    shards: BTreeSet<[u64; 4]>,
}

/// A chunk's index in the array's grid, and its bytes.
type Compressed = ([u64; 4], Vec<u8>);

impl ShardedArray {
    /// Starts one time point. The first also makes the array.
    pub fn create(path: PathBuf, spec: ArraySpec, time: usize) -> io::Result<Self> {
        let chunk_shape = zarr::chunk_shape(spec.shape);
        let counts = from_fn(|axis| match axis {
            0 => 1,
            _ => spec.shape[axis].div_ceil(chunk_shape[axis]).clamp(1, CHUNKS_ALONG_SHARD),
        });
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
        let array =
            Self { path, chunk_shape, spec, time: time as u64, counts, shards: BTreeSet::new() };
        if time == 0 {
            zarr::create_node(
                &array.path,
                &zarr::metadata(&array.spec, array.shard_shape(), codecs),
            )?;
        }
        Ok(array)
    }

    fn shard_shape(&self) -> [usize; 4] {
        from_fn(|axis| self.counts[axis] * self.chunk_shape[axis])
    }

    /// The parts of the array that have a shard, with all channels. The rest is the fill value.
    pub fn occupied(&self) -> Vec<Block> {
        let [_, depth, height, width] = self.shard_shape();
        let places = BTreeSet::from_iter(self.shards.iter().map(|&[_, z, y, x]| [0, z, y, x]));
        let shards = places
            .into_iter()
            .map(|at| Block::cell(at, [self.spec.shape[0], depth, height, width]));
        shards.filter_map(|shard| shard.intersect(&self.spec.bounds())).collect()
    }

    /// `block` must be whole chunks, as far as the array goes, that were not written before.
    pub fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        let indices: Vec<_> = block.cells(self.chunk_shape).collect();
        let compressed = indices.into_par_iter().map_init(compressor, |compressor, index| {
            let chunk = self.cut(index, block, voxels);
            if is_all(&chunk, &self.spec.fill) {
                return Ok(None);
            }
            Ok(Some((index, compressor.compress(&chunk)?)))
        });
        let chunks: Vec<Option<Compressed>> = compressed.collect::<io::Result<_>>()?;
        let shard_of = |(index, _): &Compressed| -> [u64; 4] {
            from_fn(|axis| index[axis] / self.counts[axis] as u64)
        };
        let by_shard = chunks.into_iter().flatten().into_group_map_by(shard_of);
        by_shard.par_iter().try_for_each(|(&shard, chunks)| self.append(shard, chunks))?;
        self.shards.extend(by_shard.into_keys());
        Ok(())
    }

    /// The chunk at `index`, padded with the fill value.
    fn cut(&self, index: [u64; 4], block: Block, voxels: &[u8]) -> Vec<u8> {
        let cell = Block::cell(index, self.chunk_shape);
        let part = cell.intersect(&block).expect("the cell is one of the block's");
        let size = self.spec.data_type.size();
        let (from, to, row_bytes) = (block.strides(), cell.strides(), part.shape[3] * size);
        let mut chunk = self.spec.fill.repeat(cell.voxels());
        for row in part.rows() {
            chunk[cell.index_of(row, to) * size..][..row_bytes]
                .copy_from_slice(&voxels[block.index_of(row, from) * size..][..row_bytes]);
        }
        chunk
    }

    fn append(&self, shard: [u64; 4], chunks: &[Compressed]) -> io::Result<()> {
        let path =
            self.path.join(format!("c/{}", self.spec.select(self.time, shard).iter().join("/")));
        // All ones mark an absent chunk.
        let mut index = vec![0xff; self.counts.iter().product::<usize>() * ENTRY_BYTES];
        let mut file = if self.shards.contains(&shard) {
            let mut file = File::options().read(true).write(true).open(path)?;
            let start = file.seek(SeekFrom::End(-((index.len() + CHECKSUM_BYTES) as i64)))?;
            file.read_exact(&mut index)?;
            file.seek(SeekFrom::Start(start))?;
            file
        } else {
            fs::create_dir_all(path.parent().expect("a key lies in the array's folder"))?;
            File::create(path)?
        };

        let mut offset = file.stream_position()?;
        let mut file = BufWriter::new(file);
        for (position, bytes) in chunks {
            let axes = position.iter().zip(self.counts);
            let number = axes.fold(0, |number, (&at, count)| number * count + at as usize % count);
            let entry = [offset, bytes.len() as u64].map(u64::to_le_bytes);
            index[number * ENTRY_BYTES..][..ENTRY_BYTES].copy_from_slice(entry.as_flattened());
            file.write_all(bytes)?;
            offset += bytes.len() as u64;
        }
        file.write_all(&index)?;
        file.write_all(&crc32c::crc32c(&index).to_le_bytes())?;
        file.flush()
    }
}

fn compressor() -> Compressor<'static> {
    let mut compressor = Compressor::new(zarr::ZSTD_LEVEL).expect("zstd has this level");
    compressor.include_checksum(true).expect("zstd has checksums");
    compressor
}

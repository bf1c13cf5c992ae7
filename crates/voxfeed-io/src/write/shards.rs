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

use super::{
    ArraySpec,
    sharding::{self, Compressed, ShardIndex},
    zarr,
};
use crate::Block;

const CHUNKS_ALONG_SHARD: usize = 8;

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

impl ShardedArray {
    /// Starts one time point. The first also makes the array.
    pub fn create(path: PathBuf, spec: ArraySpec, time: usize) -> io::Result<Self> {
        let chunk_shape = zarr::chunk_shape(spec.shape);
        let counts = from_fn(|axis| match axis {
            0 => 1,
            _ => spec.shape[axis].div_ceil(chunk_shape[axis]).clamp(1, CHUNKS_ALONG_SHARD),
        });
        let array =
            Self { path, chunk_shape, spec, time: time as u64, counts, shards: BTreeSet::new() };
        if time == 0 {
            zarr::create_node(
                &array.path,
                &sharding::metadata(&array.spec, chunk_shape, array.shard_shape()),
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
        let chunks = sharding::compress(&self.spec, self.chunk_shape, block, (block, voxels))?;
        let shard_of = |(index, _): &Compressed| -> [u64; 4] {
            from_fn(|axis| index[axis] / self.counts[axis] as u64)
        };
        let by_shard = chunks.into_iter().into_group_map_by(shard_of);
        by_shard.par_iter().try_for_each(|(&shard, chunks)| self.append(shard, chunks))?;
        self.shards.extend(by_shard.into_keys());
        Ok(())
    }

    fn append(&self, shard: [u64; 4], chunks: &[Compressed]) -> io::Result<()> {
        let path =
            self.path.join(format!("c/{}", self.spec.select(self.time, shard).iter().join("/")));
        let mut index = ShardIndex::new(self.counts);
        let mut file = if self.shards.contains(&shard) {
            let mut file = File::options().read(true).write(true).open(path)?;
            let start = file.seek(SeekFrom::End(-(index.stored_len() as i64)))?;
            file.read_exact(&mut index.entries)?;
            file.seek(SeekFrom::Start(start))?;
            file
        } else {
            fs::create_dir_all(path.parent().expect("a key lies in the array's folder"))?;
            File::create(path)?
        };
        index.add(file.stream_position()?, chunks);
        let mut file = BufWriter::new(file);
        chunks.iter().try_for_each(|(_, bytes)| file.write_all(bytes))?;
        file.write_all(&index.into_bytes())?;
        file.flush()
    }
}

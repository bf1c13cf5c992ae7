use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use rand::Rng;
use rayon::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use voxfeed_ops::Seed;
use zarrs::{array::Array, filesystem::FilesystemStore};

/// How a volume's chunks are stored.
#[derive(Clone, Copy, Debug)]
pub enum Codec {
    /// Uncompressed.
    Raw,
    /// Blosc with zstd at level 3.
    BloscZstd,
}

/// A cube of bytes in Zarr v2. Voxels are five bits of noise: never zero, and somewhat compressible.
#[derive(Clone, Copy, Debug)]
pub struct NoiseVolume {
    /// The chunks along each axis.
    pub chunks: u64,
    /// The voxels along each axis of a chunk.
    pub chunk_length: u64,
    /// How the chunks are stored.
    pub codec: Codec,
}

impl NoiseVolume {
    /// The volume's path in `folder`, where it is written unless an earlier run has left it.
    pub fn path_in(self, folder: &Path) -> Result<PathBuf> {
        let Self { chunks, chunk_length, codec } = self;
        let path = folder.join(format!("{chunks}x{chunk_length}-{codec:?}.zarr"));
        if !path.exists() {
            let unfinished = TempDir::new_in(folder)?;
            self.write(unfinished.path())?;
            fs::rename(unfinished.keep(), &path)?;
        }
        Ok(path)
    }

    fn write(self, path: &Path) -> Result<()> {
        let Self { chunks, chunk_length, codec } = self;
        let compressor = match codec {
            Codec::Raw => Value::Null,
            Codec::BloscZstd => {
                json!({"id": "blosc", "cname": "zstd", "clevel": 3, "shuffle": 0, "blocksize": 0})
            }
        };
        let metadata = json!({
            "zarr_format": 2, "shape": vec![chunks * chunk_length; 3], "chunks": vec![chunk_length; 3],
            "dtype": "|u1", "fill_value": 0, "order": "C", "compressor": compressor, "filters": null,
        });
        fs::write(path.join(".zarray"), metadata.to_string())?;
        let array = Array::open(Arc::new(FilesystemStore::new(path)?), "/")?;
        (0..chunks.pow(3)).into_par_iter().try_for_each(|chunk| {
            let mut voxels = vec![0u8; chunk_length.pow(3) as usize];
            Seed::new(chunk).rng().fill_bytes(&mut voxels);
            voxels.iter_mut().for_each(|voxel| *voxel = 96 + *voxel % 32);
            Ok(array.store_chunk(
                &[chunk / chunks / chunks, chunk / chunks % chunks, chunk % chunks],
                voxels,
            )?)
        })
    }
}

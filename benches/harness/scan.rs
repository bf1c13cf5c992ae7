//! One synthetic scan, in the forms in which users store theirs.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use itertools::iproduct;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use voxfeed_ops::Seed;
use zarrs::{
    array::{
        Array, CodecSpecificOptions,
        codec::{ShardingCodecOptions, SubchunkWriteOrder},
    },
    filesystem::FilesystemStore,
};

/// The voxels between two draws of the smooth field.
const PITCH: usize = 16;

/// How a [`Scan`] is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Without compression.
    Raw,
    /// zarr-python's default.
    Zstd,
    /// What `voxfeed convert` writes.
    Shards,
    /// gzip, in chunks of half the side.
    Gzip,
    /// Blosc with zstd.
    Blosc,
}

impl Form {
    /// Each form.
    pub const ALL: [Self; 5] = [Self::Raw, Self::Zstd, Self::Shards, Self::Gzip, Self::Blosc];

    /// What reports call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Zstd => "zstd",
            Self::Shards => "shards",
            Self::Gzip => "gzip",
            Self::Blosc => "blosc",
        }
    }

    /// The side of a file and its codecs, for crops of this `side`.
    fn layout(self, side: usize) -> (usize, Value) {
        let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
        let codec = |name: &str, settings: Value| json!({"name": name, "configuration": settings});
        let zstd = codec("zstd", json!({"level": 3, "checksum": false}));
        match self {
            Self::Raw => (side, json!([bytes])),
            Self::Zstd => (side, json!([bytes, zstd])),
            Self::Gzip => (side / 2, json!([bytes, codec("gzip", json!({"level": 1}))])),
            Self::Blosc => {
                let settings = json!({"cname": "zstd", "clevel": 3, "shuffle": "noshuffle", "typesize": 1, "blocksize": 0});
                (side, json!([bytes, codec("blosc", settings)]))
            }
            Self::Shards => {
                let settings = json!({
                    "chunk_shape": vec![side / 2; 3], "codecs": [bytes, zstd],
                    "index_codecs": [bytes, {"name": "crc32c"}], "index_location": "end",
                });
                (4 * side, json!([codec("sharding_indexed", settings)]))
            }
        }
    }
}

/// Bytes of 110 + 14 × a smooth normal field + 4 × white noise, which zstd shrinks by a third.
pub struct Scan {
    /// Its ZYX shape.
    pub shape: [usize; 3],
    /// The side of a crop, which the chunks' sides follow.
    pub side: usize,
    voxels: OnceLock<Vec<u8>>,
}

impl Scan {
    /// A scan whose shape is so many `crops` of this `side`.
    pub fn new(crops: [usize; 3], side: usize) -> Self {
        Self { shape: crops.map(|count| count * side), side, voxels: OnceLock::new() }
    }

    /// Its size before compression.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product()
    }

    /// The paths of `forms` in `folder`, where they are written unless an earlier run has left them.
    pub fn paths_in(&mut self, folder: &Path, forms: &[Form]) -> Result<Vec<PathBuf>> {
        let [depth, height, width] = self.shape;
        let path = |form: &Form| {
            let path = folder.join(format!("{depth}x{height}x{width}-{}.zarr", form.name()));
            if !path.exists() {
                let unfinished = TempDir::new_in(folder)?;
                self.write(*form, unfinished.path())?;
                fs::rename(unfinished.keep(), &path)?;
            }
            Ok(path)
        };
        let paths = forms.iter().map(path).collect();
        self.voxels.take();
        // Writing in the background would disturb the first measurements.
        // SAFETY: this takes no arguments, and cannot fail.
        unsafe { libc::sync() };
        paths
    }

    fn write(&self, form: Form, path: &Path) -> Result<()> {
        let (side, codecs) = form.layout(self.side);
        let metadata = json!({
            "zarr_format": 3, "node_type": "array", "shape": self.shape, "data_type": "uint8",
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": vec![side; 3]}},
            "chunk_key_encoding": {"name": "default"}, "fill_value": 0, "codecs": codecs,
        });
        fs::write(path.join("zarr.json"), metadata.to_string())?;
        let in_order =
            ShardingCodecOptions::default().with_subchunk_write_order(SubchunkWriteOrder::C);
        let array = Array::open(Arc::new(FilesystemStore::new(path)?), "/")?
            .with_codec_specific_options(&CodecSpecificOptions::default().with_option(in_order));
        let (voxels, [depth, height, width]) =
            (self.voxels.get_or_init(|| self.draw()), self.shape);
        let [slices, rows, columns] = self.shape.map(|len| (0..len).step_by(side));
        Vec::from_iter(iproduct!(slices, rows, columns)).into_par_iter().try_for_each(
            |(z, y, x)| {
                let (mut chunk, len) = (vec![0; side.pow(3)], side.min(width - x));
                for (dz, dy) in iproduct!(0..side.min(depth - z), 0..side.min(height - y)) {
                    let row = &voxels[((z + dz) * height + y + dy) * width + x..][..len];
                    chunk[(dz * side + dy) * side..][..len].copy_from_slice(row);
                }
                Ok(array.store_chunk(&[z, y, x].map(|at| (at / side) as u64), chunk)?)
            },
        )
    }

    fn draw(&self) -> Vec<u8> {
        let [_, height, width] = self.shape;
        let [slices, rows, columns] = self.shape.map(|len| len / PITCH + 2);
        let field = Seed::new(0).rng().sample_iter(StandardNormal).take(slices * rows * columns);
        let field: Vec<f32> = field.collect();
        let blend = |at: usize, value: &dyn Fn(usize) -> f32| {
            let weight = (at % PITCH) as f32 / PITCH as f32;
            value(at / PITCH) * (1.0 - weight) + value(at / PITCH + 1) * weight
        };
        let mut voxels = vec![0; self.bytes()];
        voxels.par_chunks_mut(width).enumerate().for_each(|(number, row)| {
            let (z, y, mut rng) =
                (number / height, number % height, Seed::new(1).child(number as u64).rng());
            let knot = |x| blend(z, &|z| blend(y, &|y| field[(z * rows + y) * columns + x]));
            let knots = Vec::from_iter((0..columns).map(knot));
            for (x, voxel) in row.iter_mut().enumerate() {
                let noise: f32 = rng.sample(StandardNormal);
                *voxel = (110.5 + 14.0 * blend(x, &|x| knots[x]) + 4.0 * noise) as u8;
            }
        });
        voxels
    }
}

//! A square RGB picture of noise at several scales, which compresses about as a satellite's does.

use std::{
    fs::{self, File},
    io::BufWriter,
    path::Path,
    sync::Arc,
};

use anyhow::Result;
use itertools::iproduct;
use rand::RngExt;
use rayon::prelude::*;
use serde_json::json;
use tiff::{encoder::TiffEncoder, tags::Tag};
use voxfeed_ops::Seed;
use zarrs::{array::Array, filesystem::FilesystemStore};

use crate::lzw;

const CHANNELS: usize = 3;
/// The spacing of each layer's random values in pixels, and their range.
const LAYERS: [(usize, f32); 4] = [(512, 120.0), (64, 20.0), (8, 4.0), (1, 5.7)];

pub struct Scene {
    pub side: usize,
    /// CYX.
    pub voxels: Vec<u8>,
}

impl Scene {
    pub fn new(side: usize) -> Self {
        let mut voxels = vec![0; CHANNELS * side * side];
        voxels.par_chunks_mut(side).enumerate().for_each(|(number, row)| {
            let (channel, y) = (number / side, number % side);
            let mut sums = vec![0.0; side];
            for (spacing, range) in LAYERS {
                let knots = |line: usize| -> Vec<f32> {
                    let seed = Seed::new(((line * CHANNELS + channel) * 1024 + spacing) as u64);
                    seed.rng().random_iter().take(side / spacing + 2).collect()
                };
                let between = |at: usize, from: f32, to: f32| {
                    from + (to - from) * (at % spacing) as f32 / spacing as f32
                };
                let [above, below] = [y / spacing, y / spacing + 1].map(knots);
                for (x, sum) in sums.iter_mut().enumerate() {
                    let knot = |at: usize| between(y, above[at], below[at]);
                    *sum += range * between(x, knot(x / spacing), knot(x / spacing + 1));
                }
            }
            row.iter_mut().zip(sums).for_each(|(voxel, sum)| *voxel = sum as u8);
        });
        Self { side, voxels }
    }

    /// Zero past the edge.
    fn at(&self, channel: usize, y: usize, x: usize) -> u8 {
        if y.max(x) < self.side {
            self.voxels[(channel * self.side + y) * self.side + x]
        } else {
            0
        }
    }

    fn corners(&self, tile: usize) -> Vec<(usize, usize)> {
        iproduct!((0..self.side).step_by(tile), (0..self.side).step_by(tile)).collect()
    }

    /// In interleaved LZW tiles. Returns their bytes.
    pub fn write_geotiff(&self, path: &Path, tile: usize, has_predictor: bool) -> Result<usize> {
        let encode = |(top, left): (usize, usize)| {
            let sample = |(y, x, channel)| match self.at(channel, y, x) {
                own if has_predictor && x > left => own.wrapping_sub(self.at(channel, y, x - 1)),
                own => own,
            };
            let samples = iproduct!(top..top + tile, left..left + tile, 0..CHANNELS).map(sample);
            lzw::encode(&Vec::from_iter(samples))
        };
        let tiles: Vec<_> = self.corners(tile).into_par_iter().map(encode).collect();

        let mut tiff = TiffEncoder::new(BufWriter::new(File::create(path)?))?;
        let mut tags = tiff.image_directory()?;
        let (mut offsets, mut lengths) = (Vec::new(), Vec::new());
        for bytes in &tiles {
            offsets.push(tags.write_data(&bytes[..])? as u32);
            lengths.push(bytes.len() as u32);
        }
        tags.write_tag(Tag::TileOffsets, &offsets[..])?;
        tags.write_tag(Tag::TileByteCounts, &lengths[..])?;
        tags.write_tag(Tag::BitsPerSample, &[8u16; CHANNELS][..])?;
        tags.write_tag(Tag::ModelPixelScaleTag, &[10.0, 10.0, 0.0][..])?;
        tags.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, 5e5, 4e6, 0.0][..])?;
        for (tag, value) in [
            (Tag::ImageLength, self.side),
            (Tag::ImageWidth, self.side),
            (Tag::TileLength, tile),
            (Tag::TileWidth, tile),
            (Tag::SamplesPerPixel, CHANNELS),
            (Tag::PlanarConfiguration, 1),
            (Tag::PhotometricInterpretation, 2),
            (Tag::Compression, 5),
            (Tag::Predictor, 1 + usize::from(has_predictor)),
        ] {
            tags.write_tag(tag, u16::try_from(value)?)?;
        }
        tags.finish()?;
        Ok(tiles.iter().map(Vec::len).sum())
    }

    /// With Blosc's LZ4 after a bit shuffle, without which it would not compress. Returns the chunks' bytes.
    pub fn write_zarr(&self, path: &Path, chunk: usize) -> Result<usize> {
        fs::create_dir_all(path)?;
        let metadata = json!({
            "zarr_format": 2, "shape": [CHANNELS, self.side, self.side], "chunks": [CHANNELS, chunk, chunk],
            "dtype": "|u1", "fill_value": 0, "order": "C", "filters": null,
            "compressor": {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 2, "blocksize": 0},
        });
        fs::write(path.join(".zarray"), metadata.to_string())?;
        fs::write(path.join(".zattrs"), json!({"_ARRAY_DIMENSIONS": ["c", "y", "x"]}).to_string())?;
        let array = Array::open(Arc::new(FilesystemStore::new(path)?), "/")?;
        let write = |(top, left): (usize, usize)| {
            let places = iproduct!(0..CHANNELS, top..top + chunk, left..left + chunk);
            let voxels = Vec::from_iter(places.map(|(channel, y, x)| self.at(channel, y, x)));
            let [row, column] = [top, left].map(|at| (at / chunk) as u64);
            array.store_chunk(&[0, row, column], voxels)?;
            Ok(path.join(format!("0.{row}.{column}")).metadata()?.len() as usize)
        };
        self.corners(chunk).into_par_iter().map(write).sum()
    }
}

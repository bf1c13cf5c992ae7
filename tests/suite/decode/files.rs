//! Files around chunks that a test has made itself.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use tiff::{encoder::TiffEncoder, tags::Tag};
use voxfeed::{
    Decode, Volume,
    io::{OpenOptions, Result},
};
use weezl::{BitOrder, encode::Encoder};

pub fn lzw(bytes: &[u8]) -> Vec<u8> {
    Encoder::with_tiff_size_switch(BitOrder::Msb, 8).encode(bytes).unwrap()
}

pub struct Stored {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Stored {
    /// An LZW TIFF of bytes, in `strips` of `rows` rows.
    pub fn tiff([height, width]: [usize; 2], rows: usize, strips: &[Vec<u8>]) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("image.tif");
        let mut tiff = TiffEncoder::new(fs::File::create(&path).unwrap()).unwrap();
        let mut tags = tiff.image_directory().unwrap();
        let offsets =
            Vec::from_iter(strips.iter().map(|strip| tags.write_data(&strip[..]).unwrap() as u32));
        let lengths = Vec::from_iter(strips.iter().map(|strip| strip.len() as u32));
        tags.write_tag(Tag::StripOffsets, &offsets[..]).unwrap();
        tags.write_tag(Tag::StripByteCounts, &lengths[..]).unwrap();
        for (tag, value) in [
            (Tag::ImageLength, height),
            (Tag::ImageWidth, width),
            (Tag::RowsPerStrip, rows),
            (Tag::BitsPerSample, 8),
            (Tag::PhotometricInterpretation, 1),
            (Tag::Compression, 5),
        ] {
            tags.write_tag(tag, value as u32).unwrap();
        }
        tags.finish().unwrap();
        Self { path, _folder: folder }
    }

    /// A Zarr v2 array with the fill value 7, and as yet no chunk.
    pub fn zarr(shape: &[usize], chunks: &[usize], dtype: &str, compressor: Value) -> Self {
        let folder = TempDir::new().unwrap();
        let metadata = json!({
            "zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype,
            "fill_value": 7, "order": "C", "compressor": compressor, "filters": null,
        });
        fs::write(folder.path().join(".zarray"), metadata.to_string()).unwrap();
        Self { path: folder.path().into(), _folder: folder }
    }

    pub fn put(&self, chunk: &str, bytes: &[u8]) {
        fs::write(self.path.join(chunk), bytes).unwrap();
    }

    pub fn open(&self, decode: Decode) -> Result<Volume> {
        OpenOptions::default().decode(decode).open(&self.path)
    }
}

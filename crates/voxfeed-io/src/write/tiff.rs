//! Uncompressed TIFF. The directories come first, so the voxels can be written in any order.

use std::{
    io::{self, BufWriter, Seek, Write},
    path::Path,
};

use serde_json::json;
use tiff::{
    TiffResult,
    encoder::{TiffEncoder, TiffKind},
    tags::{CompressionMethod, PhotometricInterpretation, PlanarConfiguration, SampleFormat, Tag},
};

use super::{Layout, Sink, raw::RawFile, unfit};
use crate::{Axes, DataType, formats::MAX_TIFF_PAGES};

const STRIP_BYTES: usize = 1 << 20;

/// Channels are the planes of one page in 2D, and runs of pages in 3D: either way, C order.
struct Pages<'a> {
    layout: &'a Layout,
    count: usize,
    samples: usize,
    rows_per_strip: usize,
}

pub(super) fn create(path: &Path, layout: &Layout) -> io::Result<Box<dyn Sink>> {
    let pages = Pages::new(layout).map_err(unfit)?;
    let start = pages.first_voxel();
    let raw = RawFile::create(path, start, layout.bounds(), layout.data_type.size())?;
    let mut file = BufWriter::new(&raw.file);
    let written = match u32::try_from(start + layout.bytes()) {
        Ok(_) => TiffEncoder::new(&mut file).and_then(|tiff| pages.describe(tiff)),
        Err(_) => TiffEncoder::new_big(&mut file).and_then(|tiff| pages.describe(tiff)),
    };
    written.map_err(io::Error::other)?;
    file.flush()?;
    drop(file);
    Ok(Box::new(raw))
}

impl<'a> Pages<'a> {
    fn new(layout: &'a Layout) -> Result<Self, String> {
        let [channels, depth, height, width] = layout.shape;
        let (count, samples) =
            if layout.axes == Axes::Cyx { (1, channels) } else { (channels * depth, 1) };
        let lengths = layout.lengths();
        if layout.bytes() == 0 {
            return Err(format!("a TIFF cannot hold the empty shape {lengths:?}"));
        }
        if count > MAX_TIFF_PAGES || samples > u16::MAX.into() {
            return Err(format!(
                "{lengths:?} is past a TIFF's limit of 2^20 pages, or 65,535 channels in 2D"
            ));
        }
        let rows_per_strip = (STRIP_BYTES / (width * layout.data_type.size())).clamp(1, height);
        Ok(Self { layout, count, samples, rows_per_strip })
    }

    /// Leaves room for the header, the description and every directory, even in a BigTIFF.
    fn first_voxel(&self) -> usize {
        let strips = self.samples * self.layout.shape[2].div_ceil(self.rows_per_strip);
        let directory = 320 + 6 * self.samples + 16 * strips;
        (256 + self.count * directory).next_multiple_of(64)
    }

    fn describe<W: Write + Seek, K: TiffKind>(
        &self,
        mut tiff: TiffEncoder<W, K>,
    ) -> TiffResult<()> {
        let Layout { axes, shape: [.., height, width], data_type, .. } = *self.layout;
        let row_bytes = width * data_type.size();
        let mut cursor = self.first_voxel();
        for page in 0..self.count {
            let (mut offsets, mut lengths) = (Vec::new(), Vec::new());
            for row in (0..self.samples).flat_map(|_| (0..height).step_by(self.rows_per_strip)) {
                let length = self.rows_per_strip.min(height - row) * row_bytes;
                offsets.push(K::convert_offset(cursor as u64)?);
                lengths.push(K::convert_offset(length as u64)?);
                cursor += length;
            }

            let mut tags = tiff.image_directory()?;
            let per_sample = |value: u16| vec![value; self.samples];
            tags.write_tag(Tag::ImageWidth, width as u32)?;
            tags.write_tag(Tag::ImageLength, height as u32)?;
            tags.write_tag(Tag::BitsPerSample, &per_sample(8 * data_type.size() as u16)[..])?;
            tags.write_tag(Tag::SampleFormat, &per_sample(sample_format(data_type).to_u16())[..])?;
            tags.write_tag(Tag::Compression, CompressionMethod::None.to_u16())?;
            let grey = PhotometricInterpretation::BlackIsZero;
            tags.write_tag(Tag::PhotometricInterpretation, grey.to_u16())?;
            tags.write_tag(Tag::SamplesPerPixel, self.samples as u16)?;
            tags.write_tag(Tag::RowsPerStrip, self.rows_per_strip as u32)?;
            tags.write_tag(Tag::StripOffsets, K::convert_slice(&offsets))?;
            tags.write_tag(Tag::StripByteCounts, K::convert_slice(&lengths))?;
            if self.samples > 1 {
                tags.write_tag(Tag::PlanarConfiguration, PlanarConfiguration::Planar.to_u16())?;
                tags.write_tag(Tag::ExtraSamples, &per_sample(0)[1..])?;
            }
            if page == 0 {
                // tifffile's note of shape and axes. Unlike ImageJ's and OME's, it suits every type.
                let (shape, axes) = (json!(self.layout.lengths()), axes.letters().to_uppercase());
                let note = format!(r#"{{"shape": {shape}, "axes": "{axes}"}}"#);
                tags.write_tag(Tag::ImageDescription, note.as_str())?;
            }
            tags.finish()?;
        }
        Ok(())
    }
}

fn sample_format(data_type: DataType) -> SampleFormat {
    match data_type {
        DataType::I8 | DataType::I16 | DataType::I32 | DataType::I64 => SampleFormat::Int,
        _ if data_type.is_float() => SampleFormat::IEEEFP,
        _ => SampleFormat::Uint,
    }
}

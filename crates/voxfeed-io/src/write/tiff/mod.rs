//! Uncompressed TIFF. Room for the directories comes first, so the voxels can be written in any order.

mod description;
mod geo;

use std::{
    io::{self, BufWriter, Seek, Write},
    path::Path,
};

use tiff::{
    TiffResult,
    encoder::{DirectoryEncoder, TiffEncoder, TiffKind},
    tags::{CompressionMethod, PhotometricInterpretation, PlanarConfiguration, SampleFormat, Tag},
};

use self::description::{TiffDescription, suits_imagej};
use super::{ArraySpec, Sink, raw::RawFile};
use crate::{Axes, Block, DataType, Error, Result, formats::MAX_TIFF_PAGES};

const STRIP_BYTES: usize = 1 << 20;
/// Room for the tags that only the first directory has, besides its description and a map's keys.
const FIRST_TAGS_BYTES: usize = 2048;
const IS_MASK: u32 = 4;
const UNASSOCIATED_ALPHA: u16 = 2;

struct TiffSink {
    voxels: RawFile,
    /// A byte for each pixel, after all voxels.
    mask: Option<RawFile>,
    start: usize,
    /// The channels and slices, if the pages go through the channels first, as ImageJ needs them to.
    interleaved: Option<[usize; 2]>,
}

struct Pages<'a> {
    spec: &'a ArraySpec,
    description: TiffDescription,
    count: usize,
}

pub(super) fn create(path: &Path, spec: &ArraySpec) -> Result<Box<dyn Sink>> {
    let ([.., height, width], planes) = (spec.shape, planes(spec));
    let lengths = spec.lengths();
    if spec.bytes() == 0 {
        return Err(Error::unsupported(format!("a TIFF cannot hold the empty shape {lengths:?}")));
    }
    if planes > if spec.axes == Axes::Cyx { u16::MAX.into() } else { MAX_TIFF_PAGES } {
        return Err(Error::over_limit(format!(
            "{lengths:?} is past a TIFF's limit of 2^20 pages, or 65,535 channels in 2D"
        )));
    }
    // The place may yet move, so this is room for either kind of description, even in a BigTIFF.
    let directory = 320 + 16 * height.div_ceil(rows_per_strip(spec));
    let extra = spec.extra.to_json().map_or(0, |extra| extra.to_string().len());
    let start = (FIRST_TAGS_BYTES + 16 * extra + (planes + 1) * directory).next_multiple_of(64);
    let [channels, slices, ..] = spec.shape;
    let interleaved =
        Some([channels, slices]).filter(|_| channels > 1 && slices > 1 && suits_imagej(spec));
    let bounds = match interleaved {
        Some(_) => Block::new([0; 4], [planes / channels, channels, height, width]),
        None => spec.all_channels(),
    };
    let voxels = RawFile::create(path, start, bounds, spec.data_type.size())?;
    let mask = || {
        RawFile::create(path, start + spec.bytes(), Block::new([0; 4], [1, 1, height, width]), 1)
    };
    Ok(Box::new(TiffSink {
        voxels,
        mask: spec.has_mask.then(mask).transpose()?,
        start,
        interleaved,
    }))
}

fn planes(spec: &ArraySpec) -> usize {
    spec.all_channels().shape[0].saturating_mul(spec.shape[1])
}

fn rows_per_strip(spec: &ArraySpec) -> usize {
    let [.., height, width] = spec.shape;
    (STRIP_BYTES / (width * spec.data_type.size())).clamp(1, height)
}

impl Sink for TiffSink {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        let Some([channels, slices]) = self.interleaved.map(|it| it.map(|len| len as i64)) else {
            return self.voxels.write(block, voxels);
        };
        let [own_channels, depth, height, width] = block.shape;
        let planes = block
            .split([1, 1, height, width])
            .zip(voxels.chunks(voxels.len() / (own_channels * depth)));
        for (Block { origin: [channel, z, y, x], shape }, voxels) in planes {
            self.voxels.write(
                Block::new([channel / channels * slices + z, channel % channels, y, x], shape),
                voxels,
            )?;
        }
        Ok(())
    }

    fn write_mask(&mut self, block: Block, mask: &[u8]) -> io::Result<()> {
        self.mask.as_mut().map_or(Ok(()), |plane| plane.write(block, mask))
    }

    fn finish(&mut self, spec: &ArraySpec) -> io::Result<()> {
        let is_hyperstack = spec.shape[0] > 1 && spec.shape[1] > 1;
        let for_imagej =
            if is_hyperstack { self.interleaved.is_some() } else { suits_imagej(spec) };
        let description = TiffDescription::new(spec, for_imagej);
        let pages = Pages { spec, count: planes(spec) / description.samples, description };

        let is_big = u32::try_from(self.voxels.file.metadata()?.len()).is_err();
        self.voxels.file.rewind()?;
        let mut file = BufWriter::new(&self.voxels.file);
        let written = match is_big {
            false => TiffEncoder::new(&mut file).and_then(|tiff| pages.describe(tiff, self.start)),
            true => {
                TiffEncoder::new_big(&mut file).and_then(|tiff| pages.describe(tiff, self.start))
            }
        };
        written.map_err(io::Error::other)?;
        if file.stream_position()? > self.start as u64 {
            return Err(io::Error::other("its directories do not fit before its voxels"));
        }
        file.flush()
    }
}

impl Pages<'_> {
    fn describe<W: Write + Seek, K: TiffKind>(
        &self,
        mut tiff: TiffEncoder<W, K>,
        mut cursor: usize,
    ) -> TiffResult<()> {
        for page in 0..self.count {
            let mut tags = tiff.image_directory()?;
            self.describe_strips(
                &mut tags,
                self.description.samples,
                self.spec.data_type,
                &mut cursor,
            )?;
            tags.write_tag(
                Tag::PhotometricInterpretation,
                PhotometricInterpretation::BlackIsZero.to_u16(),
            )?;
            if self.description.samples > 1 {
                let kind = |sample| {
                    if self.spec.extra.alpha == Some(sample) { UNASSOCIATED_ALPHA } else { 0 }
                };
                tags.write_tag(Tag::PlanarConfiguration, PlanarConfiguration::Planar.to_u16())?;
                tags.write_tag(
                    Tag::ExtraSamples,
                    &Vec::from_iter((1..self.description.samples).map(kind))[..],
                )?;
            }
            if page == 0 {
                self.description.write(&mut tags)?;
                geo::write(&mut tags, self.spec)?;
            }
            tags.finish()?;
        }
        if self.spec.has_mask {
            let mut tags = tiff.image_directory()?;
            self.describe_strips(&mut tags, 1, DataType::U8, &mut cursor)?;
            tags.write_tag(Tag::NewSubfileType, IS_MASK)?;
            tags.write_tag(
                Tag::PhotometricInterpretation,
                PhotometricInterpretation::TransparencyMask.to_u16(),
            )?;
            tags.finish()?;
        }
        Ok(())
    }

    /// Describes a page whose voxels start at `cursor`, and moves that past them.
    fn describe_strips<W: Write + Seek, K: TiffKind>(
        &self,
        tags: &mut DirectoryEncoder<W, K>,
        samples: usize,
        data_type: DataType,
        cursor: &mut usize,
    ) -> TiffResult<()> {
        let ([.., height, width], rows_per_strip) = (self.spec.shape, rows_per_strip(self.spec));
        let (mut offsets, mut lengths) = (Vec::new(), Vec::new());
        for row in (0..samples).flat_map(|_| (0..height).step_by(rows_per_strip)) {
            let length = rows_per_strip.min(height - row) * width * data_type.size();
            offsets.push(K::convert_offset(*cursor as u64)?);
            lengths.push(K::convert_offset(length as u64)?);
            *cursor += length;
        }
        let per_sample = |value: u16| vec![value; samples];
        tags.write_tag(Tag::ImageWidth, width as u32)?;
        tags.write_tag(Tag::ImageLength, height as u32)?;
        tags.write_tag(Tag::BitsPerSample, &per_sample(8 * data_type.size() as u16)[..])?;
        tags.write_tag(Tag::SampleFormat, &per_sample(sample_format(data_type).to_u16())[..])?;
        tags.write_tag(Tag::Compression, CompressionMethod::None.to_u16())?;
        tags.write_tag(Tag::SamplesPerPixel, samples as u16)?;
        tags.write_tag(Tag::RowsPerStrip, rows_per_strip as u32)?;
        tags.write_tag(Tag::StripOffsets, K::convert_slice(&offsets))?;
        tags.write_tag(Tag::StripByteCounts, K::convert_slice(&lengths))
    }
}

fn sample_format(data_type: DataType) -> SampleFormat {
    match data_type {
        DataType::I8 | DataType::I16 | DataType::I32 | DataType::I64 => SampleFormat::Int,
        _ if data_type.is_float() => SampleFormat::IEEEFP,
        _ => SampleFormat::Uint,
    }
}

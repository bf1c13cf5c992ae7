//! PNG is one compressed stream, so the pixels wait in a file until all have come.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use png::{BitDepth, ColorType, Encoder};

use super::{ArraySpec, Sink, raw::RawFile};
use crate::{Block, DataType, Error, Result, limits::MAX_CHUNK_BYTES};

struct PngSink {
    pixels: RawFile,
    path: PathBuf,
    spec: ArraySpec,
    color: ColorType,
    depth: BitDepth,
}

pub(super) fn create(path: &Path, spec: &ArraySpec) -> Result<Box<dyn Sink>> {
    let (color, depth) = pixel_format(spec)?;
    let (bounds, voxel_size) = (spec.bounds(), spec.data_type.size());
    let pixels = RawFile::create(&path.with_extension("pixels"), 0, bounds, voxel_size)?;
    Ok(Box::new(PngSink { pixels, path: path.into(), spec: spec.clone(), color, depth }))
}

fn pixel_format(spec: &ArraySpec) -> Result<(ColorType, BitDepth)> {
    let [channels, slices, ..] = spec.shape;
    if slices != 1 {
        return Err(Error::unsupported(format!("a PNG holds one 2D image, not {slices} slices")));
    }
    if spec.time_points > 1 {
        return Err(Error::unsupported(format!(
            "a PNG holds one time point, not {}; pick one with --time",
            spec.time_points
        )));
    }
    let depth = match spec.data_type {
        DataType::Bool | DataType::U8 => BitDepth::Eight,
        DataType::U16 => BitDepth::Sixteen,
        other => {
            return Err(Error::unsupported(format!("a PNG holds uint8 or uint16, not {other}")));
        }
    };
    let color = match channels {
        1 => ColorType::Grayscale,
        2 => ColorType::GrayscaleAlpha,
        3 => ColorType::Rgb,
        4 => ColorType::Rgba,
        _ => {
            return Err(Error::unsupported(format!("a PNG holds 1 to 4 channels, not {channels}")));
        }
    };
    // Readers decode a PNG whole, and ours stops there.
    match spec.bytes() {
        0 => Err(Error::unsupported(format!(
            "a PNG cannot hold the empty shape {:?}",
            spec.lengths()
        ))),
        1..=MAX_CHUNK_BYTES => Ok((color, depth)),
        _ => Err(Error::over_limit(format!(
            "{:?} is larger than a PNG's limit of 2 GiB",
            spec.lengths()
        ))),
    }
}

impl Sink for PngSink {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        self.pixels.write(block, voxels)
    }

    fn finish(&mut self, _: &ArraySpec) -> io::Result<()> {
        let [channels, _, height, width] = self.spec.shape;
        let file = BufWriter::new(File::create(&self.path)?);
        let mut encoder = Encoder::new(file, width as u32, height as u32);
        encoder.set_color(self.color);
        encoder.set_depth(self.depth);
        let mut writer = encoder.write_header()?;
        let mut stream = writer.stream_writer_with_size(1 << 16)?;

        let size = self.spec.data_type.size();
        let mut interleaved = vec![0; channels * width * size];
        for row in self.spec.bounds().split([channels, 1, 1, width]) {
            for (channel, plane) in self.pixels.read(row)?.chunks(width * size).enumerate() {
                let samples = interleaved.chunks_mut(size).skip(channel).step_by(channels);
                for (sample, voxel) in samples.zip(plane.chunks(size)) {
                    sample.copy_from_slice(voxel);
                    // PNG is big-endian.
                    sample.reverse();
                }
            }
            stream.write_all(&interleaved)?;
        }
        stream.finish()?;
        Ok(writer.finish()?)
    }
}

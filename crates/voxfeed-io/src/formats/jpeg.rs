//! JPEG. The array is the stored pixels, and the EXIF orientation is its place.

use std::{io::BufRead, sync::Arc};

use exif::{In, Tag};

use super::picture::Picture;
use crate::{
    ArrayInfo, Axes, DataType, Error, OpenOptions, Placement, Result, World,
    codec::JpegFile,
    source::Source,
    store::{Location, Windows},
};

pub(super) const EXTENSIONS: [&str; 4] = ["jpg", "jpeg", "jpe", "jfif"];
/// Each block of 8 × 8 pixels takes at least one bit.
const MAX_PIXELS_PER_BYTE: usize = 8 * 64;

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let mut file = Windows::new(location);
    let file_len = file.file_len()?;
    // Collections from the web have PNGs under a JPEG's name.
    if file.fill_buf()?.starts_with(b"\x89PNG") {
        return super::png::open(location, options);
    }
    let (jpeg, exif) =
        JpegFile::of_header(&mut file).map_err(|error| file.failure().unwrap_or(error))?;
    let jpeg = JpegFile { to_rgb: options.rgb, ..jpeg };
    let (height, width, samples) =
        (jpeg.height, jpeg.width, if options.rgb { 3 } else { jpeg.samples });
    if (height * width / MAX_PIXELS_PER_BYTE) as u64 > file_len {
        return Err(Error::corrupt(format!(
            "it is cut short or damaged: {file_len} bytes cannot hold {height} × {width} pixels"
        )));
    }
    let (axes, shape) =
        (if samples == 1 { Axes::Yx } else { Axes::Cyx }, [samples, 1, height, width]);
    let mut info = ArrayInfo::new(location, "JPEG", axes, shape, shape, DataType::U8);
    if let Some(place) = exif.and_then(orientation).and_then(|it| as_shown(it, height, width)) {
        (info.in_space, info.world, info.unit) = (Some(place), World::Photo, Some("pixel".into()));
    }
    Picture::open(location, file_len, info, jpeg)
}

/// Viewers pass over what is damaged in EXIF data, and so does this.
fn orientation(exif: Vec<u8>) -> Option<u32> {
    let fields = exif::Reader::new().continue_on_error(true).read_raw(exif);
    let fields = fields.or_else(|error| error.distill_partial_result(drop)).ok()?;
    fields.get_field(Tag::Orientation, In::PRIMARY)?.value.get_uint(0)
}

/// Where the stored pixels lie among the shown ones, or `None` if they are the same.
fn as_shown(orientation: u32, height: usize, width: usize) -> Option<Placement> {
    const DOWN: [f64; 3] = [0.0, 1.0, 0.0];
    const UP: [f64; 3] = [0.0, -1.0, 0.0];
    const RIGHT: [f64; 3] = [0.0, 0.0, 1.0];
    const LEFT: [f64; 3] = [0.0, 0.0, -1.0];
    let (next_row, next_column) = match orientation {
        2 => (DOWN, LEFT),
        3 => (UP, LEFT),
        4 => (UP, RIGHT),
        5 => (RIGHT, DOWN),
        6 => (LEFT, DOWN),
        7 => (LEFT, UP),
        8 => (RIGHT, UP),
        _ => return None,
    };
    // An axis that runs backwards starts at the far edge.
    let start = |step: f64, len: usize| if step < 0.0 { len as f64 - 1.0 } else { 0.0 };
    let first = [0, 1, 2].map(|dim| start(next_row[dim], height) + start(next_column[dim], width));
    Some(Placement::new([[1.0, 0.0, 0.0], next_row, next_column], first))
}

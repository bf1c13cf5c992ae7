//! PNG, which has no tiles and is decoded whole. A palette image gives its indices, and narrow greys are not stretched.

use std::io::Cursor;

use png::{ColorType, Decoder};

use super::{
    Opened,
    whole::{self, Arrangement},
};
use crate::{
    DataType,
    codec::Bits,
    source::MAX_CHUNK_BYTES,
    store::{Location, Span},
};

pub(super) fn open(location: &Location) -> Opened {
    let invalid = |error| format!("not a valid PNG: {error}");
    let mut reader = Decoder::new(Cursor::new(location.read_existing(Span::Whole)?))
        .read_info()
        .map_err(invalid)?;
    let (bits, (width, height)) = (reader.info().bit_depth as usize, reader.info().size());
    let data_type = match bits {
        1 if reader.info().color_type == ColorType::Grayscale => DataType::Bool,
        16 => DataType::U16,
        _ => DataType::U8,
    };
    let fits = |&len: &usize| len.max(width as usize * height as usize) <= MAX_CHUNK_BYTES;
    let len = reader.output_buffer_size().filter(fits);
    let mut pixels = vec![0; len.ok_or("the image is larger than the limit of 2 GiB")?];
    let frame = reader.next_frame(&mut pixels).map_err(invalid)?;
    if bits < 8 {
        let row_samples = frame.width as usize;
        pixels =
            Bits { width: bits, row_samples, data_type, low_byte_first: false }.unpack(&pixels);
    }

    let samples = frame.color_type.samples() as u64;
    let shape = [frame.height.into(), frame.width.into(), samples];
    let (shape, channel_axis) =
        if samples == 1 { (&shape[..2], None) } else { (&shape[..], Some(2)) };
    let arrangement =
        Arrangement { shape, channel_axis, data_type, fortran: false, big_endian: true };
    whole::open(location.to_string(), "PNG", &arrangement, pixels.into(), None)
}

//! PNG, which has no tiles and is decoded whole. A palette image gives its indices.

use std::io::Cursor;

use png::{BitDepth, Decoder};

use super::{
    Opened,
    whole::{self, Arrangement},
};
use crate::{
    DataType,
    source::MAX_CHUNK_BYTES,
    store::{Location, Span},
};

pub(super) fn open(location: &Location) -> Opened {
    let invalid = |error| format!("not a valid PNG: {error}");
    let mut reader = Decoder::new(Cursor::new(location.read_existing(Span::Whole)?))
        .read_info()
        .map_err(invalid)?;
    let data_type = match reader.info().bit_depth {
        BitDepth::Eight => DataType::U8,
        BitDepth::Sixteen => DataType::U16,
        bits => return Err(format!("samples of {} bits are not supported", bits as u8)),
    };
    let len = reader.output_buffer_size().filter(|&len| len <= MAX_CHUNK_BYTES);
    let mut pixels = vec![0; len.ok_or("the image is larger than the limit of 2 GiB")?];
    let frame = reader.next_frame(&mut pixels).map_err(invalid)?;

    let samples = frame.color_type.samples() as u64;
    let shape = [frame.height.into(), frame.width.into(), samples];
    let (shape, channel_axis) =
        if samples == 1 { (&shape[..2], None) } else { (&shape[..], Some(2)) };
    let arrangement =
        Arrangement { shape, channel_axis, data_type, fortran: false, big_endian: true };
    whole::open(location.to_string(), "PNG", &arrangement, pixels.into())
}

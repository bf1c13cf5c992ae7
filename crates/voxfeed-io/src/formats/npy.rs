//! NumPy's `.npy`.

use std::{io, sync::Arc};

use npyz::{DType, Endianness, NpyHeader, Order};

use super::RawArray;
use crate::{
    ArrayInfo, DataType, Error, ErrorKind, OpenOptions, Result,
    array::axes::{StoredAxes, strides},
    source::{ChunkLayout, Source},
    store::{FilePart, Location, Span},
};

/// NumPy pads the header of a plain array to 128 bytes.
const USUAL_HEADER_BYTES: u64 = 512;
/// More than any header that NumPy loads.
const MAX_HEADER_BYTES: u64 = 256 << 10;

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let mut start = location.read_existing(Span::First(USUAL_HEADER_BYTES))?;
    let (header, skip) = match parse(&start) {
        Err(_) if start.file_len > USUAL_HEADER_BYTES => {
            start = location.read_existing(Span::First(MAX_HEADER_BYTES))?;
            parse(&start)
        }
        parsed => parsed,
    }
    .map_err(|it| Error::caused_by(ErrorKind::Corrupt, it).context("not a valid .npy file"))?;
    let DType::Plain(code) = header.dtype() else {
        let message = format!("the data type {} is not supported", header.dtype().descr());
        return Err(Error::unsupported(message));
    };
    let data_type = DataType::parse(&code.to_string())?;

    let stored = StoredAxes::new(header.shape().len(), options.channel_axis)?;
    let shape = stored.lengths(header.shape())?;
    let mut order = Vec::from_iter(0..stored.rank());
    if header.order() == Order::Fortran {
        order.reverse();
    }
    let strides = stored.to_czyx(&strides(header.shape(), &order), 0);
    let layout = ChunkLayout { skip, strides, big_endian: code.endianness() == Endianness::Big };
    let info = ArrayInfo::new(location, "NumPy", stored.axes, shape, shape, data_type);
    Ok(Arc::new(RawArray::new(location, start.file_len, info, layout)?))
}

/// The header, and its length.
fn parse(start: &FilePart) -> io::Result<(NpyHeader, usize)> {
    let mut rest = &start.bytes[..];
    let header = NpyHeader::from_reader(&mut rest)?;
    Ok((header, start.bytes.len() - rest.len()))
}

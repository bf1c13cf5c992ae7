//! NumPy's `.npy`. A large local file is read by rows, and any other whole.

use npyz::{DType, Endianness, NpyHeader, Order};

use super::{
    Opened,
    whole::{self, Arrangement, Run},
};
use crate::{
    DataType, OpenOptions,
    store::{Location, Part, Span},
};

/// More than any header that NumPy loads. A local file up to this size is kept in memory.
const HEAD_BYTES: u64 = 256 << 10;

pub(super) fn open(location: &Location, options: &OpenOptions) -> Opened {
    let is_local = matches!(location, Location::Local(_));
    let span = if is_local { Span::Range(0..HEAD_BYTES) } else { Span::Whole };
    let Part { bytes: head, file_len, .. } =
        location.read_part(span)?.ok_or("there is no such file")?;
    let mut voxels = &head[..];
    let header = NpyHeader::from_reader(&mut voxels)
        .map_err(|error| format!("not a valid .npy file: {error}"))?;
    let DType::Plain(code) = header.dtype() else {
        return Err(format!("the data type {} is not supported", header.dtype().descr()));
    };
    let arrangement = Arrangement {
        shape: header.shape(),
        channel_axis: options.channel_axis,
        data_type: DataType::parse(&code.to_string())?,
        fortran: header.order() == Order::Fortran,
        big_endian: code.endianness() == Endianness::Big,
    };
    let run = if head.len() as u64 == file_len {
        Run::InMemory(head.slice_ref(voxels))
    } else {
        Run::InFile { file: location.clone(), start: (head.len() - voxels.len()) as u64, file_len }
    };
    whole::open(location.to_string(), "NumPy", &arrangement, run)
}

//! NumPy's `.npy`. A large local file is mapped, and any other is read whole.

use npyz::{DType, Endianness, NpyHeader, Order};

use super::{
    Opened,
    whole::{self, Arrangement},
};
use crate::{
    DataType, OpenOptions,
    store::{Location, Mapping, Part, Span},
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
    let mapping = match location {
        Location::Local(path) if file_len > HEAD_BYTES => {
            Some(Mapping::new(path).map_err(|error| error.to_string())?)
        }
        _ => None,
    };
    let file = mapping.as_ref().map_or_else(|| head.clone(), Mapping::bytes);
    let voxels = file.slice((head.len() - voxels.len()).min(file.len())..);
    whole::open(location.to_string(), "NumPy", &arrangement, voxels, mapping)
}

//! NumPy's `.npy`. A local file is mapped; a remote one is fetched whole.

use npyz::{DType, Endianness, NpyHeader, Order};

use super::{
    Opened,
    whole::{self, Arrangement},
};
use crate::{
    DataType, OpenOptions,
    store::{Location, Span},
};

pub(super) fn open(location: &Location, options: &OpenOptions) -> Opened {
    let file = location.read_existing(Span::Whole)?;
    let mut voxels = &file[..];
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
    whole::open(location.to_string(), "NumPy", &arrangement, file.slice_ref(voxels))
}

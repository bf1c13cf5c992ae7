//! NumPy's `.npy`.

use std::path::Path;

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order};

use super::whole::{Arrangement, WholeArray};
use crate::{DataType, Error, OpenOptions, Result, local};

pub(crate) fn open(path: &Path, options: &OpenOptions) -> Result<WholeArray> {
    let file = local::map_or_read(path).map_err(|cause| Error::io(path, cause))?;
    parse(path, &file, options).map_err(|reason| Error::invalid(path.display(), reason))
}

fn parse(path: &Path, file: &Bytes, options: &OpenOptions) -> Result<WholeArray, String> {
    let mut voxels = &file[..];
    let header = NpyHeader::from_reader(&mut voxels)
        .map_err(|error| format!("not a valid .npy file: {error}"))?;
    let DType::Plain(code) = header.dtype() else {
        return Err(format!("the data type {} is not supported", header.dtype().descr()));
    };
    let arrangement = Arrangement {
        shape: header.shape(),
        channel_axis: options.channel_axis(header.shape().len(), None)?,
        data_type: DataType::parse(&code.to_string())?,
        fortran: header.order() == Order::Fortran,
        big_endian: code.endianness() == Endianness::Big,
    };
    WholeArray::new(path.display().to_string(), "NumPy", &arrangement, file.slice_ref(voxels))
}

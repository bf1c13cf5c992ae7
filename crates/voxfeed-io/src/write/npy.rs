use std::{
    io::{self, Write},
    path::Path,
};

use itertools::Itertools;

use super::{Layout, Sink, raw::RawFile};
use crate::DataType;

pub(super) fn create(path: &Path, layout: &Layout) -> io::Result<Box<dyn Sink>> {
    let header = header(&layout.lengths(), layout.data_type);
    let mut raw =
        RawFile::create(path, header.len(), layout.all_channels(), layout.data_type.size())?;
    raw.file.write_all(&header)?;
    Ok(Box::new(raw))
}

/// What a `.npy` file has before its voxels. It is padded to 128 bytes, which five axes within the
/// size limit never exceed.
pub fn header(shape: &[usize], data_type: DataType) -> Vec<u8> {
    let order = if data_type.size() == 1 { '|' } else { '<' };
    let (code, shape) = (data_type.numpy_code(), shape.iter().join(", "));
    let fields =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape})}}");
    let text = format!("{fields:117}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

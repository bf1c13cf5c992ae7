use std::{io::Write, path::Path};

use itertools::Itertools;

use super::{ArraySpec, Sink, raw::RawFile};
use crate::{DataType, Result};

pub(super) fn create(path: &Path, spec: &ArraySpec) -> Result<Box<dyn Sink>> {
    let header = npy_header(&spec.lengths(), spec.data_type);
    let mut raw = RawFile::create(path, header.len(), spec.all_channels(), spec.data_type.size())?;
    raw.file.write_all(&header)?;
    Ok(Box::new(raw))
}

/// What a `.npy` file has before its voxels, which follow little-endian and in C order.
///
/// A [`Writer`](super::Writer) takes at most four axes. With this header, a program can save any shape, such as a batch's.
pub fn npy_header(shape: &[usize], data_type: DataType) -> Vec<u8> {
    /// The magic string, the version and the length of the text.
    const PREFIX_BYTES: usize = 10;
    let order = if data_type.size() == 1 { '|' } else { '<' };
    // Python's tuple of one item has a comma.
    let comma = if shape.len() == 1 { "," } else { "" };
    let (code, shape) = (data_type.numpy_code(), shape.iter().join(", ") + comma);
    let fields =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape})}}");
    let width = (PREFIX_BYTES + fields.len() + 1).next_multiple_of(128) - PREFIX_BYTES - 1;
    let text = format!("{fields:width$}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

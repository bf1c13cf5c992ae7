use std::{
    fs::File,
    io::{self, BufWriter, Seek, SeekFrom, Write},
    path::Path,
};

use itertools::Itertools;

use super::Sink;
use crate::{Axes, Block, DataType};

struct NpySink {
    file: BufWriter<File>,
    header_bytes: usize,
    bounds: Block,
    voxel_size: usize,
}

pub(super) fn create(
    path: &Path,
    axes: Axes,
    shape: [usize; 4],
    data_type: DataType,
) -> io::Result<Box<dyn Sink>> {
    let header = header(&axes.select(shape), data_type);
    let (bounds, voxel_size) = (Block::new([0; 4], shape), data_type.size());
    let mut file = File::create(path)?;
    file.write_all(&header)?;
    file.set_len((header.len() + bounds.voxels() * voxel_size) as u64)?;
    Ok(Box::new(NpySink {
        file: BufWriter::new(file),
        header_bytes: header.len(),
        bounds,
        voxel_size,
    }))
}

/// A version 1.0 header, padded to 128 bytes, which four axes within the size limit never exceed.
fn header(shape: &[usize], data_type: DataType) -> Vec<u8> {
    let order = if data_type.size() == 1 { '|' } else { '<' };
    let (code, shape) = (data_type.numpy_code(), shape.iter().join(", "));
    let fields =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape})}}");
    let text = format!("{fields:117}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

impl Sink for NpySink {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        let strides = self.bounds.strides();
        let mut cursor = None;
        for (start, row) in block.rows().zip(voxels.chunks(block.shape[3] * self.voxel_size)) {
            let offset = self.header_bytes + self.bounds.index_of(start, strides) * self.voxel_size;
            // Seeking flushes the buffer, so rows that follow each other skip it.
            if cursor != Some(offset) {
                self.file.seek(SeekFrom::Start(offset as u64))?;
            }
            self.file.write_all(row)?;
            cursor = Some(offset + row.len());
        }
        self.file.flush()
    }
}

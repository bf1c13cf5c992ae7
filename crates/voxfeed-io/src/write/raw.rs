use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
};

use itertools::Itertools;

use super::Sink;
use crate::Block;

/// Uncompressed voxels in C order, at the end of a file.
pub(super) struct RawFile {
    pub file: File,
    start: usize,
    bounds: Block,
    voxel_size: usize,
}

impl RawFile {
    /// A file of zeros, with `start` bytes before the voxels of `bounds`.
    pub fn create(path: &Path, start: usize, bounds: Block, voxel_size: usize) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        file.set_len((start + bounds.voxels() * voxel_size) as u64)?;
        Ok(Self { file, start, bounds, voxel_size })
    }

    pub fn read(&mut self, block: Block) -> io::Result<Vec<u8>> {
        let mut voxels = vec![0; block.voxels() * self.voxel_size];
        let mut done = 0;
        for span in self.spans(block) {
            self.file.seek(SeekFrom::Start(span.start as u64))?;
            self.file.read_exact(&mut voxels[done..][..span.len()])?;
            done += span.len();
        }
        Ok(voxels)
    }

    /// Where the rows of `block` lie in the file. Those that follow each other are joined.
    fn spans(&self, block: Block) -> impl Iterator<Item = Range<usize>> + use<> {
        let Self { start, bounds, voxel_size, .. } = *self;
        let strides = bounds.strides();
        let rows = block.rows().map(move |row| {
            let offset = start + bounds.index_of(row, strides) * voxel_size;
            offset..offset + block.shape[3] * voxel_size
        });
        rows.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) })
    }
}

impl Sink for RawFile {
    fn write(&mut self, block: Block, mut voxels: &[u8]) -> io::Result<()> {
        for span in self.spans(block) {
            self.file.seek(SeekFrom::Start(span.start as u64))?;
            self.file.write_all(&voxels[..span.len()])?;
            voxels = &voxels[span.len()..];
        }
        Ok(())
    }
}

//! Copies from an uncompressed chunk in a local file, reading little more than the rows needed.
//!
//! Mapping would spare one copy, but threads that map and unmap wait for each other in the
//! operating system. Reads into a buffer that stays in the processor's cache scale with the cores.

use std::cell::RefCell;

use crate::{
    Block, Result,
    source::{ChunkLayout, output::OutputPart},
    store::FileRange,
};

/// The most that is read at once: small enough to stay in a core's own cache.
const WINDOW_BYTES: usize = 256 << 10;
/// Reading through a shorter gap costs less than another system call.
const MAX_GAP_BYTES: usize = 4 << 10;

thread_local! {
    static WINDOW: RefCell<Vec<u8>> = RefCell::new(vec![0; WINDOW_BYTES]);
}

pub(super) struct FileChunk {
    pub file: FileRange,
    pub layout: ChunkLayout,
}

impl FileChunk {
    /// Fills `parts` from this chunk, which lies at `cell`.
    pub fn copy(&self, cell: Block, voxel_size: usize, parts: &mut [OutputPart]) -> Result<()> {
        WINDOW.with_borrow_mut(|window| {
            Reading { chunk: self, cell, voxel_size, parts, window }.copy(cell)
        })
    }
}

struct Reading<'a, 'p> {
    chunk: &'a FileChunk,
    cell: Block,
    voxel_size: usize,
    parts: &'a mut [OutputPart<'p>],
    window: &'a mut [u8],
}

impl Reading<'_, '_> {
    /// Reads what is needed of `region` at once, or else cuts it along the file's slowest axis.
    fn copy(&mut self, region: Block) -> Result<()> {
        let needed = self.parts.iter().filter_map(|part| part.block().intersect(&region));
        let Some(hull) = needed.reduce(Block::hull) else { return Ok(()) };
        let layout = self.chunk.layout;
        let strides = layout.strides.map(|stride| stride * self.voxel_size);
        let reach = |axis: usize| (hull.shape[axis] - 1) * strides[axis];
        let span = (0..4).map(reach).sum::<usize>() + self.voxel_size;

        let long_axes = (0..4).filter(|&axis| hull.shape[axis] > 1);
        if let Some(axis) = long_axes.max_by_key(|&axis| strides[axis]) {
            let has_gaps = strides[axis] > span - reach(axis) + MAX_GAP_BYTES;
            if has_gaps || span > WINDOW_BYTES {
                let mut shape = hull.shape;
                shape[axis] = if has_gaps { 1 } else { (WINDOW_BYTES / strides[axis]).max(1) };
                return hull.split(shape).try_for_each(|slab| self.copy(slab));
            }
        }

        let window = &mut self.window[..span];
        self.chunk.file.read_at(layout.skip + self.cell.index_of(hull.origin, strides), window)?;
        for part in self.parts.iter_mut() {
            part.copy(window, ChunkLayout { skip: 0, ..layout }, &hull);
        }
        Ok(())
    }
}

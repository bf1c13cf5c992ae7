//! Copying voxels from a chunk into the buffers of the blocks that touch it.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
use std::{
    marker::PhantomData,
    ptr::NonNull,
    slice,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::ChunkLayout;
use crate::{Block, DataType, array::is_all};

/// The width of a brick of bytes, which is the most common row by far.
const SHORT_ROW_BYTES: usize = 32;

/// A block's buffer, in C order, which several threads fill at once.
pub(crate) struct OutputBlock<'a> {
    block: Block,
    voxel_size: usize,
    start: NonNull<u8>,
    /// The type of floats, if NaNs are to be noticed. They are while a row is still in the core's cache.
    watched: Option<DataType>,
    has_nan: AtomicBool,
    _buffer: PhantomData<&'a mut [u8]>,
}

// SAFETY: an output is an exclusive borrow of plain bytes.
unsafe impl Send for OutputBlock<'_> {}
// SAFETY: only parts write to it, and those that are alive together never overlap.
unsafe impl Sync for OutputBlock<'_> {}

impl<'a> OutputBlock<'a> {
    /// # Panics
    ///
    /// If `buffer` is shorter than the block.
    pub fn new(block: Block, voxel_size: usize, buffer: &'a mut [u8]) -> Self {
        let buffer = &mut buffer[..block.voxels().saturating_mul(voxel_size)];
        let (start, has_nan) = (NonNull::from(buffer).cast(), AtomicBool::new(false));
        Self { block, voxel_size, start, watched: None, has_nan, _buffer: PhantomData }
    }

    /// From now on, [`has_nan`](Self::has_nan) follows what is written.
    pub fn watch(&mut self, data_type: DataType) {
        self.watched = Some(data_type).filter(|it| it.is_float());
    }

    /// Whether a NaN or an infinity was written.
    pub fn has_nan(&self) -> bool {
        self.has_nan.load(Relaxed)
    }

    /// Whether each of its voxels is `voxel`.
    pub fn is_all(&mut self, voxel: &[u8]) -> bool {
        let len = self.block.voxels() * self.voxel_size;
        // SAFETY: the buffer is that long, and no part can be alive during an exclusive borrow.
        is_all(unsafe { slice::from_raw_parts(self.start.as_ptr(), len) }, voxel)
    }

    /// # Safety
    ///
    /// While the result lives, no other part of this output may overlap `block`.
    pub unsafe fn part(&self, block: Block) -> Option<OutputPart<'_>> {
        Some(OutputPart { output: self, block: block.intersect(&self.block)? })
    }

    pub fn whole(&mut self) -> Option<OutputPart<'_>> {
        // SAFETY: no other part can be alive during an exclusive borrow.
        unsafe { self.part(self.block) }
    }

    /// What it writes is not watched: it is overwritten, or lies outside the array.
    pub fn fill(&mut self, voxel: &[u8]) {
        let (watched, block) = (self.watched.take(), self.block);
        if let Some(mut whole) = self.whole() {
            whole.copy(voxel, ChunkLayout::CONSTANT, &block);
        }
        self.watched = watched;
    }
}

/// The right to write one part of an output.
pub(crate) struct OutputPart<'a> {
    output: &'a OutputBlock<'a>,
    block: Block,
}

impl OutputPart<'_> {
    pub fn block(&self) -> Block {
        self.block
    }

    pub fn split(self, shape: [usize; 4]) -> impl Iterator<Item = Self> {
        self.block.split(shape).map(move |block| Self { output: self.output, block })
    }

    /// Copies those of its voxels that lie in `from`, which `bytes` hold.
    pub fn copy(&mut self, bytes: &[u8], layout: ChunkLayout, from: &Block) {
        let Some(part) = self.block.intersect(from) else { return };
        let size = self.output.voxel_size;
        let bytes = &bytes[layout.skip + from.index_of(part.origin, layout.strides) * size..];
        match size {
            1 => self.copy_voxels::<1>(bytes.as_chunks().0, layout, part),
            2 => self.copy_voxels::<2>(bytes.as_chunks().0, layout, part),
            4 => self.copy_voxels::<4>(bytes.as_chunks().0, layout, part),
            8 => self.copy_voxels::<8>(bytes.as_chunks().0, layout, part),
            _ => unreachable!("no data type has {size} bytes"),
        }
    }

    fn copy_voxels<const SIZE: usize>(
        &mut self,
        voxels: &[[u8; SIZE]],
        layout: ChunkLayout,
        part: Block,
    ) {
        let (strides, width) = (layout.strides, part.shape[3]);
        match strides[3] {
            0 => self.each_row(part, strides, |at, row| row.fill(voxels[at])),
            #[cfg(target_arch = "x86_64")]
            // Rows that are looked at again had better stay in the cache.
            1 if width == Self::brick_width(SIZE)
                && self.output.watched.is_none()
                && !layout.big_endian
                && self.output.block.shape[3] == width
                && self.output.start.cast::<__m128i>().is_aligned() =>
            {
                self.stream_rows(voxels, strides, part);
            }
            // With a constant length this is two moves, and no call.
            1 if width * SIZE == SHORT_ROW_BYTES => self.each_row(part, strides, |at, row| {
                let width = SHORT_ROW_BYTES / SIZE;
                row[..width].copy_from_slice(&voxels[at..][..width]);
            }),
            1 => {
                self.each_row(part, strides, |at, row| row.copy_from_slice(&voxels[at..][..width]))
            }
            stride => self.each_row(part, strides, |at, row| {
                let column = voxels[at..].iter().step_by(stride);
                row.iter_mut().zip(column).for_each(|(to, from)| *to = *from);
            }),
        }
        if layout.big_endian {
            self.each_row::<SIZE>(part, strides, |_, row| {
                row.iter_mut().for_each(|voxel| voxel.reverse());
            });
        }
        if let Some(data_type) = self.output.watched {
            let mut found = false;
            self.each_row::<SIZE>(part, strides, |_, row| {
                found |= data_type.any_not_finite(row.as_flattened());
            });
            self.output.has_nan.fetch_or(found, Relaxed);
        }
    }

    /// The voxels in a row of a 3D brick.
    #[cfg(target_arch = "x86_64")]
    const fn brick_width(voxel_size: usize) -> usize {
        if voxel_size < 8 { 32 } else { 16 }
    }

    /// Writes a brick's rows past the processor's caches, from which a GPU would fetch them slowly.
    ///
    /// The output must be aligned, and its rows and those of `part` as wide as a brick.
    #[cfg(target_arch = "x86_64")]
    fn stream_rows<const SIZE: usize>(
        &mut self,
        voxels: &[[u8; SIZE]],
        strides: [usize; 4],
        part: Block,
    ) {
        self.each_row::<SIZE>(part, strides, |at, row| {
            let width = const { Self::brick_width(SIZE) };
            let from = voxels[at..][..width].as_ptr().cast::<__m128i>();
            let to = row[..width].as_mut_ptr().cast::<__m128i>();
            for vector in 0..width * SIZE / size_of::<__m128i>() {
                // SAFETY: both rows have that many vectors, `to` is aligned, and the fence follows.
                unsafe { _mm_stream_si128(to.add(vector), _mm_loadu_si128(from.add(vector))) };
            }
        });
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _mm_sfence() };
    }

    /// Visits the rows of `part`, which lies in this one, each with its index under `strides`.
    fn each_row<const SIZE: usize>(
        &mut self,
        part: Block,
        strides: [usize; 4],
        mut visit: impl FnMut(usize, &mut [[u8; SIZE]]),
    ) {
        let OutputBlock { block, start, .. } = self.output;
        let (own_strides, voxels) = (block.strides(), start.cast::<[u8; SIZE]>());
        let first = block.index_of(part.origin, own_strides);
        let [channels, depth, height, width] = part.shape;
        for c in 0..channels {
            for z in 0..depth {
                for y in 0..height {
                    let at = |strides: [usize; 4]| c * strides[0] + z * strides[1] + y * strides[2];
                    // SAFETY: the row lies in this part, so within the buffer and in no other part.
                    let row = unsafe {
                        slice::from_raw_parts_mut(
                            voxels.add(first + at(own_strides)).as_ptr(),
                            width,
                        )
                    };
                    visit(at(strides), row);
                }
            }
        }
    }
}

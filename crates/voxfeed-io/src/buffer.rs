//! Large buffers for voxels.

use std::io;

use crate::Result;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// `len` zeros, which take no memory until they are written.
///
/// A large buffer asks for huge pages. With small ones, the faults take longer than filling it does.
pub(crate) fn zeroed(len: usize) -> Result<Vec<u8>> {
    let zeros = bytemuck::allocation::try_zeroed_vec::<u8>(len);
    let mut zeros = zeros.map_err(|()| io::Error::from(io::ErrorKind::OutOfMemory))?;
    let first_page = zeros.as_ptr().align_offset(HUGE_PAGE_BYTES).min(len);
    let (pages, _) = zeros[first_page..].as_chunks_mut::<HUGE_PAGE_BYTES>();
    #[cfg(target_os = "linux")]
    if pages.len() > 1 {
        // SAFETY: the pages lie within the buffer, and this advice changes none of their bytes.
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE)
        };
    }
    Ok(zeros)
}

//! Large buffers for voxels.

use std::io;

use crate::Result;

/// `len` zeros, which take no memory until they are written.
///
/// They do not ask for huge pages, which can double the time of a read on a virtual machine.
pub(crate) fn zeroed(len: usize) -> Result<Vec<u8>> {
    let zeros = bytemuck::allocation::try_zeroed_vec(len);
    Ok(zeros.map_err(|()| io::Error::from(io::ErrorKind::OutOfMemory))?)
}

//! Kernels that change the type of voxels.

mod centre;
mod clahe;
mod histogram;
mod narrow;

pub(crate) use centre::offset_of;
pub use centre::{OFFSET_LEN, centre};
pub use clahe::Clahe;
pub use histogram::{equalize, match_histogram, otsu};
pub use narrow::{Half, narrow};

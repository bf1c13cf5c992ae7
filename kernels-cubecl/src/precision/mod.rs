//! Conversions between the types of voxels: wide types to `f32`, and `f32` to 16 bits.

mod centre;
mod narrow;

pub(crate) use centre::offset_of;
pub use centre::{OFFSET_LEN, centre};
pub use narrow::{Half, narrow};

//! Conversions between the types of voxels: wide types to `f32`, and `f32` to 16 bits.

mod centre;
mod narrow;

pub(crate) use centre::offset_of;
pub use centre::{OFFSET_LEN, PROBES, centre, offsets_of_probes, probe_places, subtract_offsets};
pub use narrow::{Half, narrow};

//! What the walks ask of a device.

use cubecl::prelude::*;

/// The units of a GPU's cube, for kernels that need few registers.
pub(super) const GPU_CUBE_UNITS: u32 = 256;
/// The most elements that a vector of `f32` has on any device.
pub(crate) const WIDEST_VECTOR: usize = 16;

/// The most `f32`s to a vector that suit the device and divide a row of `len` elements.
pub fn vector_size(client: &Client, len: usize) -> VectorSize {
    let widest = if is_cpu(client) { WIDEST_VECTOR } else { 4 };
    1 << (len | widest).trailing_zeros()
}

pub(crate) fn is_cpu(client: &Client) -> bool {
    client.properties().hardware.num_cpu_cores.is_some()
}

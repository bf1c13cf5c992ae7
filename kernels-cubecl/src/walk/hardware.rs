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

/// Returns `value`, and on the CPU makes LLVM align the kernel's stack frame to a cache line.
///
/// LLVM aligns a frame for a local array of vectors, but not for the registers that it spills. Left
/// to chance, those spills cross cache lines in some builds, and a median takes half as long again.
#[cube]
pub(super) fn with_aligned_stack(value: u32) -> u32 {
    let hardware = comptime::hardware_properties();
    if comptime!(hardware.num_cpu_cores.is_some()) {
        let mut copies = Array::<Vector<u32, Const<WIDEST_VECTOR>>>::new(2usize);
        copies[0usize] = Vector::new(value);
        copies[1usize] = Vector::new(value);
        // An index that is known only at run time keeps the array on the stack.
        copies[(UNIT_POS_X % 2) as usize].extract(0usize)
    } else {
        value
    }
}

//! Copies an array into the layout that the kernels read: channels-last, in whole pieces.

use cubecl::{prelude::*, std::FastDivmod};

use super::{
    block::{Block, Layout},
    fragments::{PIECE, Piece, packed},
};
use crate::{
    DeviceArray, Error, Result, StridedArray,
    walk::{items, spread},
};

/// A warp takes two pieces of so many voxels, and so reads and writes whole sectors of memory.
const RUN: u32 = 16;

/// Whether an input or output of `shape` is within the limit of 2^31 elements, once its channels are
/// rounded up to a multiple of 8.
pub fn fits(shape: [usize; 5]) -> bool {
    DeviceArray::checked_len(shape).and(DeviceArray::checked_len(in_whole_pieces(shape))).is_ok()
}

/// `array`, as a channels-last copy if that spares the launchers one.
///
/// They copy what they cannot read as it lies. Call this first to share one copy between launches.
///
/// # Errors
///
/// If the elements do not have 16 bits.
pub fn arranged(array: &StridedArray) -> Result<StridedArray> {
    if array.shape()[1].is_multiple_of(PIECE) { in_pieces(array) } else { Ok(array.clone()) }
}

/// `array`, or a copy whose channels are aligned pieces, with zeros to fill a voxel's last.
pub(super) fn in_pieces(array: &StridedArray) -> Result<StridedArray> {
    let (client, element) = (array.client(), array.element());
    if element.size() != 2 {
        return Err(Error::WrongType { kernel: "a convolution", found: element });
    }
    if array.has_channel_vectors(PIECE) {
        return Ok(array.clone());
    }
    let copy = StridedArray::channels_last(client, element, in_whole_pieces(array.shape()))?;
    if copy.is_empty() {
        return Ok(copy);
    }
    let [samples, channels, extent @ ..] = copy.shape();
    let (voxels, pieces) = (samples * extent.iter().product::<usize>(), channels / PIECE);
    let len = voxels.next_multiple_of(RUN as usize) * pieces;
    if DeviceArray::checked_len([1, 1, 1, 1, len]).is_err() {
        return Err(Error::TooManyVoxels { shape: copy.shape() });
    }
    let (cubes, units) = spread(client, len);
    // SAFETY: it reads the view's own elements, and writes each piece of the copy.
    unsafe {
        copy_pieces::launch_unchecked(
            client,
            cubes,
            units,
            array.storage().arg(),
            copy.storage().words(),
            Layout::arg(array.shape(), array.strides(), 1),
            Block::arg(extent),
            pieces as u32,
            voxels as u32,
            len as u32,
        );
    }
    Ok(copy)
}

fn in_whole_pieces([samples, channels, depth, height, width]: [usize; 5]) -> [usize; 5] {
    [samples, channels.div_ceil(PIECE).saturating_mul(PIECE), depth, height, width]
}

#[cube(launch_unchecked)]
fn copy_pieces(
    input: &[u16],
    output: &mut [Piece],
    layout: &Layout,
    sample: &Block,
    by_pieces: FastDivmod<u32>,
    voxels: u32,
    len: u32,
) {
    for item in items(len) {
        let (run, piece) = by_pieces.div_mod(item / RUN);
        let voxel = run * RUN + item % RUN;
        if voxel < voxels {
            let (number, place) = sample.split(voxel);
            let first = layout.index(number, &place);
            let mut values = Array::<u32>::new(PIECE);
            #[unroll]
            for at in 0..PIECE {
                let channel = piece * PIECE as u32 + at as u32;
                values[at] = 0u32;
                if channel < layout.vectors {
                    values[at] = input[(first + channel * layout.channel_stride) as usize] as u32;
                }
            }
            let pieces = layout.vectors.div_ceil(PIECE as u32);
            output[(voxel * pieces + piece) as usize] = packed(&values, 0usize);
        }
    }
}

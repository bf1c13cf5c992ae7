//! Joins arrays along their channels, as a U-Net's skip connections do.

use cubecl::{prelude::*, std::FastDivmod};

use super::{
    block::{Block, Layout},
    fragments::PIECE,
};
use crate::{
    Error, Result, StridedArray,
    walk::{items, spread},
};

/// The channels of `first` and then those of `second`, channels-last.
///
/// # Errors
///
/// If the arrays differ in more than their channels, or their elements do not have 16 bits.
pub fn join_channels(first: &StridedArray, second: &StridedArray) -> Result<StridedArray> {
    let (client, element) = (first.client(), first.element());
    second.storage().expect_on("joining channels", client)?;
    if element.size() != 2 {
        return Err(Error::WrongType { kernel: "joining channels", found: element });
    }
    let ([samples, before, extent @ ..], after) = (first.shape(), second.shape()[1]);
    let with = |channels| [samples, channels, extent[0], extent[1], extent[2]];
    if (second.shape(), second.element()) != (with(after), element) {
        return Err(Error::Mismatch(format!(
            "{:?} of {element} and {:?} of {} differ in more than their channels",
            first.shape(),
            second.shape(),
            second.element()
        )));
    }
    let joined = StridedArray::channels_last(client, element, with(before.saturating_add(after)))?;
    let has_pieces = first.has_channel_vectors(PIECE) && second.has_channel_vectors(PIECE);
    let vector = if has_pieces { PIECE } else { 1 };
    for (part, start) in [(first, 0), (second, before)] {
        if part.is_empty() {
            continue;
        }
        let len = part.shape().iter().product::<usize>() / vector;
        let (cubes, units) = spread(client, len);
        // SAFETY: it reads the part's own elements, and the result has room for them in each voxel.
        unsafe {
            copy_channels::launch_unchecked(
                client,
                cubes,
                units,
                vector,
                part.storage().arg(),
                joined.storage().arg(),
                Layout::arg(part.shape(), part.strides(), vector),
                Block::arg(extent),
                (part.shape()[1] / vector) as u32,
                (start / vector) as u32,
                ((before + after) / vector) as u32,
                len as u32,
            );
        }
    }
    Ok(joined)
}

#[cube(launch_unchecked)]
fn copy_channels<N: Size>(
    part: &[Vector<u16, N>],
    joined: &mut [Vector<u16, N>],
    layout: &Layout,
    sample: &Block,
    by_vectors: FastDivmod<u32>,
    start: u32,
    pitch: u32,
    len: u32,
) {
    for item in items(len) {
        let (voxel, vector) = by_vectors.div_mod(item);
        let (number, place) = sample.split(voxel);
        let from = layout.index(number, &place) + vector * layout.channel_stride;
        joined[(voxel * pitch + start + vector) as usize] = part[from as usize];
    }
}

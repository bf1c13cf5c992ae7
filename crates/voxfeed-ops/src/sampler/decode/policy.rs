//! When chunks go to the device compressed. The user's choice decides, or else what was measured to
//! be faster.

use voxfeed_io::{
    ArrayInfo, Decode, Volume,
    compressed::{DeviceCompression, GROUP_BYTES},
};

/// From this size on, `Decode::Auto` lets a GPU decode a box straight into its image.
const LARGE_BOX_BYTES: usize = 8 << 20;
/// The largest tile that was measured.
const MAX_TILE_SIDE: usize = 512;

/// Whether the device decodes the chunks of a box of `bytes`.
pub(in crate::sampler) fn decodes_box(volume: &Volume, bytes: usize, is_gpu: bool) -> bool {
    volume.decodes_on_device() || is_gpu && bytes >= LARGE_BOX_BYTES && is_faster_on_gpu(volume)
}

/// Whether the device decodes the chunks that bricks are cut from.
///
/// Each brick costs its whole chunk there, so that must be small and local. A brick of a stack
/// would cost a chunk of each of its slices.
pub(in crate::sampler) fn decodes_bricks(volume: &Volume, is_gpu: bool) -> bool {
    let ArrayInfo { shape: [_, depth, ..], chunk_shape: [.., height, width], .. } = *volume.info();
    let is_cheap = depth == 1 && height.max(width) <= MAX_TILE_SIDE && !volume.is_remote();
    volume.decodes_on_device() || is_gpu && is_cheap && is_faster_on_gpu(volume)
}

fn is_faster_on_gpu(volume: &Volume) -> bool {
    volume.decode() == Decode::Auto
        && volume.device_codecs().is_some_and(|(codecs, chunk_bytes)| {
            codecs.compression == DeviceCompression::Lzw && chunk_bytes <= GROUP_BYTES
        })
}

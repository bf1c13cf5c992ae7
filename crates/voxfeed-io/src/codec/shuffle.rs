use std::array::from_fn;

use bytes::Bytes;

use super::Codec;
use crate::Result;

/// HDF5's shuffle, which stores the first bytes of all voxels, then the second bytes, and so on.
#[derive(Debug)]
pub(crate) struct Shuffle {
    pub voxel_size: usize,
}

impl Codec for Shuffle {
    fn name(&self) -> &str {
        "shuffle"
    }

    fn decode(&self, planes: Bytes, _: usize) -> Result<Bytes> {
        Ok(match self.voxel_size {
            2 => interleave::<2>(&planes).into(),
            4 => interleave::<4>(&planes).into(),
            8 => interleave::<8>(&planes).into(),
            _ => planes,
        })
    }

    fn max_encoded_len(&self, len: usize) -> usize {
        len
    }
}

fn interleave<const SIZE: usize>(bytes: &[u8]) -> Vec<u8> {
    let count = bytes.len() / SIZE;
    let planes: [&[u8]; SIZE] = from_fn(|byte| &bytes[byte * count..][..count]);
    let voxel = |at: usize| from_fn::<u8, SIZE, _>(|byte| planes[byte][at]);
    let mut voxels = Vec::from_iter((0..count).map(voxel)).into_flattened();
    // Bytes that make no whole voxel, such as an earlier checksum, are not shuffled.
    voxels.extend(&bytes[count * SIZE..]);
    voxels
}

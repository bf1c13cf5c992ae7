use bytes::Bytes;

use crate::Block;

/// The voxels of one chunk, ready to be copied from.
///
/// Strides and byte order are resolved while copying, so an uncompressed chunk is never
/// rearranged, and a mapped one is only touched where it is needed.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub bytes: Bytes,
    /// The bytes before the first voxel.
    pub skip: usize,
    /// CZYX, in voxels.
    pub strides: [usize; 4],
    pub big_endian: bool,
}

impl Chunk {
    /// A chunk of any shape that holds `voxel` everywhere.
    pub fn constant(voxel: &[u8]) -> Self {
        Self { bytes: Bytes::copy_from_slice(voxel), skip: 0, strides: [0; 4], big_endian: false }
    }

    /// Copies `part` from this chunk, which lies at `from`, to `out`, which holds `to` in C order.
    pub fn copy(&self, from: &Block, part: &Block, to: &Block, out: &mut [u8], voxel_size: usize) {
        match voxel_size {
            1 => self.copy_voxels::<1>(from, part, to, out),
            2 => self.copy_voxels::<2>(from, part, to, out),
            4 => self.copy_voxels::<4>(from, part, to, out),
            8 => self.copy_voxels::<8>(from, part, to, out),
            _ => unreachable!("no data type has {voxel_size} bytes"),
        }
    }

    fn copy_voxels<const SIZE: usize>(
        &self,
        from: &Block,
        part: &Block,
        to: &Block,
        out: &mut [u8],
    ) {
        let out_strides = to.strides();
        let voxels = &self.bytes[self.skip..].as_chunks::<SIZE>().0
            [from.index_of(part.origin, self.strides)..];
        let out = &mut out.as_chunks_mut::<SIZE>().0[to.index_of(part.origin, out_strides)..];
        let [channels, depth, height, width] = part.shape;
        for c in 0..channels {
            for z in 0..depth {
                for y in 0..height {
                    let start =
                        |strides: [usize; 4]| c * strides[0] + z * strides[1] + y * strides[2];
                    self.copy_row(
                        &voxels[start(self.strides)..],
                        &mut out[start(out_strides)..][..width],
                    );
                }
            }
        }
    }

    #[inline]
    fn copy_row<const SIZE: usize>(&self, voxels: &[[u8; SIZE]], row: &mut [[u8; SIZE]]) {
        match self.strides[3] {
            0 => row.fill(voxels[0]),
            1 => row.copy_from_slice(&voxels[..row.len()]),
            stride => {
                row.iter_mut().zip(voxels.iter().step_by(stride)).for_each(|(to, from)| *to = *from)
            }
        }
        if self.big_endian {
            row.iter_mut().for_each(|voxel| voxel.reverse());
        }
    }
}

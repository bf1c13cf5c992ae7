//! Copies the input under a tile into shared memory.
//!
//! There it lies in planes, one for each piece of a voxel's channels. A voxel has the same *slot* in
//! every plane, so the rows of a fragment under any tap are the same slots, moved by one offset.

use cubecl::prelude::*;

use super::{
    block::{Block, Layout, Zyx},
    fragments::{Piece, SIDE, packed, threads},
};

/// A thread asks for so many pieces before it waits for the first.
const IN_FLIGHT: usize = 6;

/// The columns of an array with few channels: each channel under each tap, in the weights' order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Columns {
    pub size: [usize; 3],
    pub channels: usize,
}

impl Columns {
    fn len(&self) -> usize {
        self.channels * self.size.iter().product::<usize>()
    }

    /// The channel, z, y and x of a column.
    fn locate(&self, column: usize) -> [u32; 4] {
        let ([depth, height, width], row) = (self.size, column / self.size[2]);
        [row / height / depth, row / height % depth, row % height, column % width]
            .map(|it| it as u32)
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Patch {
    layout: Layout,
    stride: Zyx,
    start: Zyx,
    voxels: Block,
    /// The slots from one output's first input to the next's.
    slot_steps: Zyx,
    /// Those past the voxels hold zeros.
    slots: u32,
    /// The slots from one plane to the next.
    pub pitch: u32,
    log_pieces: u32,
    /// 1 for a stride of 2 along x. A line's even voxels then come first, to keep rows side by side.
    log_stride: u32,
    #[cube(comptime)]
    columns: Option<Columns>,
}

#[cube]
impl Patch {
    /// The slot of the first input of a tile's `voxel`. Those past the tile get some valid slot.
    pub fn slot(&self, tile: &Block, voxel: u32) -> u32 {
        select(voxel < tile.len, tile.locate(voxel).dot(&self.slot_steps), 0)
    }

    /// Fills the planes, with zeros outside the array. `origin` is the tile's first output.
    pub fn stage<I: Int, N: Size>(
        &self,
        input: &[Vector<I, N>],
        sample: u32,
        origin: &Zyx,
        chunk: u32,
        planes: &mut [Piece],
    ) {
        let corner = origin.times(&self.stride).plus(&self.start);
        if comptime!(self.columns.is_some()) {
            self.gather_columns::<I, N>(input, sample, &corner, planes);
        } else {
            self.copy_pieces::<I, N>(input, sample, &corner, chunk, planes);
        }
    }

    fn copy_pieces<I: Int, N: Size>(
        &self,
        input: &[Vector<I, N>],
        sample: u32,
        corner: &Zyx,
        chunk: u32,
        planes: &mut [Piece],
    ) {
        let (threads, len) = (threads(), self.slots << self.log_pieces);
        let odd_start = self.voxels.extent.x.div_ceil(2);
        for first in range_stepped(UNIT_POS_X, len, comptime!(threads * IN_FLIGHT as u32)) {
            let mut values = Array::<Piece>::new(IN_FLIGHT);
            let mut targets = Array::<u32>::new(IN_FLIGHT);
            #[unroll]
            for at in 0..IN_FLIGHT {
                let item = first + comptime!(at as u32 * threads);
                let voxel = item >> self.log_pieces;
                let plane = item - (voxel << self.log_pieces);
                let (own, piece) = (self.voxels.locate(voxel), (chunk << self.log_pieces) + plane);
                let place = own.plus(corner);
                values[at] = Piece::new(0u32);
                if (voxel < self.voxels.len)
                    & (piece < self.layout.vectors)
                    & place.is_within(&self.layout.extent)
                {
                    let index = self.layout.index(sample, &place) + piece;
                    values[at] = Piece::cast_from(input[index as usize]);
                }
                let x = (own.x & self.log_stride) * odd_start + (own.x >> self.log_stride);
                targets[at] = plane * self.pitch + voxel - own.x + x;
            }
            #[unroll]
            for at in 0..IN_FLIGHT {
                if first + comptime!(at as u32 * threads) < len {
                    planes[targets[at] as usize] = values[at];
                }
            }
        }
    }

    fn gather_columns<I: Int, N: Size>(
        &self,
        input: &[Vector<I, N>],
        sample: u32,
        corner: &Zyx,
        planes: &mut [Piece],
    ) {
        let columns = comptime!(self.columns.unwrap());
        for voxel in range_stepped(UNIT_POS_X, self.voxels.len, threads()) {
            let first = self.voxels.locate(voxel).times(&self.stride).plus(corner);
            let start = self.layout.index(sample, &first);
            #[unroll]
            for pair in 0..comptime!(columns.len().div_ceil(2 * SIDE)) {
                // All are asked for before any is packed, which would wait for it.
                let mut values = Array::<u32>::new(comptime!(2 * SIDE));
                #[unroll]
                for at in 0..comptime!(2 * SIDE) {
                    values[at] = 0u32;
                }
                #[unroll]
                for at in 0..comptime!((columns.len() - pair * 2 * SIDE).min(2 * SIDE)) {
                    let column = comptime!(columns.locate(pair * 2 * SIDE + at));
                    let tap = Zyx {
                        z: comptime!(column[1]).runtime(),
                        y: comptime!(column[2]).runtime(),
                        x: comptime!(column[3]).runtime(),
                    };
                    if first.plus(&tap).is_within(&self.layout.extent) {
                        let channel = self.layout.channel_stride * comptime!(column[0]);
                        let index = start + (tap.dot(&self.layout.strides) + channel);
                        values[at] = u32::cast_from(input[index as usize].extract(0usize));
                    }
                }
                #[unroll]
                for own in 0..comptime!((2 * columns.len().div_ceil(SIDE) - 4 * pair).min(4)) {
                    let plane = comptime!((4 * pair + own) as u32);
                    planes[(plane * self.pitch + voxel) as usize] = packed(&values, own);
                }
            }
        }
    }
}

//! How much of the input a cube takes at once: a tile of voxels, and a chunk of channels.

use std::array::from_fn;

use cubecl::{
    ir::{UIntKind, VectorSize},
    prelude::*,
};

use super::{
    arrange::in_pieces,
    block::{Block, Layout, Zyx},
    fragments::{PIECE, SIDE},
    patch::{Columns, PatchLaunch},
    window::{Stencil, Tap, Window},
};
use crate::{Result, StridedArray, memory::U32};

/// With no more channels, a piece holds the taps of a voxel and not its channels, which are too few.
const THIN_CHANNELS: usize = 4;
/// A kernel is compiled for its pieces of shared memory, so they come in multiples of this.
pub(super) const CAPACITY_STEP: usize = 512;
/// The pieces that shared memory serves at once, if each is in another bank.
const BANKS: usize = 8;
/// A small number, so that tests on the CPU meet both whole and split sums.
const CPU_MULTIPROCESSORS: u32 = 4;

/// The pieces in so many `bytes` of shared memory, or in all that the device gives a cube.
pub(super) fn capacity(client: &Client, bytes: usize) -> usize {
    bytes.min(client.properties().hardware.max_shared_memory_size) / (2 * PIECE)
}

pub(super) fn multiprocessors(client: &Client) -> usize {
    client.properties().hardware.num_streaming_multiprocessors.unwrap_or(CPU_MULTIPROCESSORS)
        as usize
}

/// An array as the matrix whose rows are the inputs of each output voxel.
pub(super) struct Operand {
    pub array: StridedArray,
    pub stencil: Stencil,
    /// Without the zeros that fill a piece. Those of a thin array are its channels under each tap.
    pub channels: usize,
    pub columns: Option<Columns>,
}

/// What one cube stages at once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    pub extent: [usize; 3],
    /// Of each voxel. The number is even.
    pub pieces: usize,
}

impl Tile {
    pub fn voxels(&self) -> usize {
        self.extent.iter().product()
    }

    /// How many tiles cover `extent`, along each axis.
    pub fn grid(&self, extent: [usize; 3]) -> [usize; 3] {
        from_fn(|axis| extent[axis].div_ceil(self.extent[axis]))
    }

    pub fn channels(&self) -> usize {
        self.pieces * PIECE
    }
}

impl Operand {
    pub fn new(array: &StridedArray, stencil: Stencil) -> Result<Self> {
        Ok(Self { array: in_pieces(array)?, stencil, channels: array.shape()[1], columns: None })
    }

    /// The input of a convolution that is not transposed.
    pub fn under(array: &StridedArray, window: Window) -> Result<Self> {
        let (channels, stencil) = (array.shape()[1], Stencil::direct(window));
        if !(1..=THIN_CHANNELS).contains(&channels) {
            return Self::new(array, stencil);
        }
        Ok(Self {
            array: array.clone(),
            stencil: Stencil { taps: vec![Tap::default()], ..stencil },
            channels: channels * window.taps(),
            columns: Some(Columns { size: window.size, channels }),
        })
    }

    /// The sizes of chunk, in pieces, that waste no work on zeros. The smallest is first.
    pub fn chunk_sizes(&self) -> Vec<usize> {
        let all = 2 * self.channels.div_ceil(SIDE).max(1);
        match self.columns {
            Some(_) => vec![all],
            None => [2, 4, 8, 16].into_iter().filter(|&it| all.is_multiple_of(it)).collect(),
        }
    }

    pub fn chunks(&self, tile: &Tile) -> usize {
        self.channels.div_ceil(tile.channels())
    }

    /// The tile of at most `voxels` outputs that covers `extent` at the least total `cost`, which is
    /// `None` for a tile that the kernel cannot take.
    pub fn best_tile(
        &self,
        extent: [usize; 3],
        voxels: usize,
        cost: impl Fn(&Tile) -> Option<usize>,
    ) -> Tile {
        let [depths, heights, widths] = extent.map(|len| tile_lengths(len.max(1), voxels));
        let (mut best, sizes) = (None, self.chunk_sizes());
        for &width in &widths {
            for &height in heights.iter().take_while(|&height| height * width <= voxels) {
                let deep_enough = depths.partition_point(|depth| depth * height * width <= voxels);
                let fits = |&&depth: &&usize| {
                    cost(&Tile { extent: [depth, height, width], pieces: sizes[0] }).is_some()
                };
                // A shallower tile only has more halo for each voxel.
                for &depth in depths[..deep_enough].iter().rev().filter(fits).take(2) {
                    for &pieces in &sizes {
                        let tile = Tile { extent: [depth, height, width], pieces };
                        let Some(each) = cost(&tile) else { break };
                        let count =
                            tile.grid(extent).iter().product::<usize>() * self.chunks(&tile);
                        if best.is_none_or(|(least, _)| count * each < least) {
                            best = Some((count * each, tile));
                        }
                    }
                }
            }
        }
        best.expect("a tile of one voxel fits").1
    }

    /// The extent of the patch under a tile.
    fn patch(&self, tile: &Tile) -> [usize; 3] {
        let Stencil { stride, reach, .. } = self.stencil;
        match self.columns {
            Some(_) => tile.extent,
            None => from_fn(|axis| (tile.extent[axis] - 1) * stride[axis] + reach[axis]),
        }
    }

    /// The voxels from one row of the tile's matrix to the next, along each axis of the patch.
    fn step(&self) -> [usize; 3] {
        if self.columns.is_some() { [1; 3] } else { self.stencil.stride }
    }

    /// The patch's voxels, and zeros up to a whole fragment if they are the rows of a matrix.
    fn slots(&self, tile: &Tile) -> usize {
        let voxels = self.patch(tile).iter().product::<usize>();
        if self.patch(tile) == tile.extent && self.step() == [1; 3] {
            return voxels.next_multiple_of(SIDE);
        }
        voxels
    }

    /// The slots from one piece of a voxel to its next, such that a warp stores to different banks.
    pub fn pitch(&self, tile: &Tile) -> usize {
        let shift = if self.columns.is_some() { 0 } else { (BANKS / tile.pieces).max(1) };
        self.slots(tile).next_multiple_of(BANKS) + shift
    }

    /// The pieces of shared memory that a patch takes.
    pub fn staged(&self, tile: &Tile) -> usize {
        self.pitch(tile) * tile.pieces
    }

    /// The slots from an output's first input to that under `tap`.
    pub fn slot(&self, tile: &Tile, Tap { offset: [z, y, x], .. }: &Tap) -> usize {
        let ([_, height, width], step) = (self.patch(tile), self.step()[2]);
        (z * height + y) * width + x % step * width.div_ceil(2) + x / step
    }

    /// The type and the size of the vectors that a kernel reads, and the array as a slice of them.
    pub fn vectors(&self) -> (ElemType, VectorSize, BufferArg) {
        match self.columns {
            Some(_) => (ElemType::UInt(UIntKind::U16), 1, self.array.storage().arg()),
            None => (U32, 4, self.array.storage().words()),
        }
    }

    pub fn patch_arg(&self, tile: &Tile) -> PatchLaunch {
        let (patch @ [_, height, width], [z, y, x]) = (self.patch(tile), self.step());
        let vector = if self.columns.is_some() { 1 } else { PIECE };
        PatchLaunch::new(
            Layout::arg(self.array.shape(), self.array.strides(), vector),
            Zyx::arg(self.stencil.stride),
            Zyx::arg(self.stencil.start.map(isize::cast_unsigned)),
            Block::arg(patch),
            Zyx::arg([z * height * width, y * width, 1]),
            self.slots(tile) as u32,
            self.pitch(tile) as u32,
            tile.pieces.ilog2(),
            x as u32 - 1,
            self.columns,
        )
    }
}

/// The lengths of tile that are worth trying along an axis of `len`, in ascending order.
fn tile_lengths(len: usize, most: usize) -> Vec<usize> {
    let is_least_for_its_count = |tile: usize| len.div_ceil(len.div_ceil(tile)) == tile;
    let is_round = |tile: usize| tile.is_power_of_two() || tile == 3 * BANKS;
    let lengths = 1..=len.next_multiple_of(BANKS).min(most);
    lengths.filter(|&tile| is_round(tile) || len < 64 && is_least_for_its_count(tile)).collect()
}

/// The cycles that shared memory takes to serve a fragment of a tile's rows.
///
/// It serves eight rows at once, unless they span two lines of the tile and so meet in a bank.
pub(super) fn fragment_cycles(tile: &Tile) -> usize {
    match tile.extent[2] {
        width if width.is_multiple_of(BANKS) => 4,
        width if width > BANKS => 6,
        _ => 8,
    }
}

//! Where a voxel of a batch lies, and which neighbours it has.

use cubecl::{prelude::*, std::FastDivmod};

use crate::Rank;

/// The shape of an `[N, C, Z, Y, X]` array, in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct VoxelGrid {
    pub len: u32,
    pub channel_len: u32,
    /// The channels of one sample.
    pub channels: u32,
    pub depth: u32,
    pub height: u32,
    pub width: u32,
    by_depth: FastDivmod<u32>,
    by_height: FastDivmod<u32>,
    by_width: FastDivmod<u32>,
    /// A 2D image has one slice too, but no faces along z.
    #[cube(comptime)]
    pub rank: usize,
}

/// Where a voxel lies in its batch.
#[derive(CubeType)]
pub(crate) struct Coordinates {
    /// The channel, counted through the batch.
    pub channel: u32,
    pub z: u32,
    pub y: u32,
    pub x: u32,
}

impl VoxelGrid {
    pub fn arg(shape: [usize; 5], rank: Rank) -> VoxelGridLaunch {
        let [_, channels, depth, height, width] = shape.map(|length| length.max(1) as u32);
        let (len, channel_len) = (
            shape.iter().product::<usize>() as u32,
            depth.wrapping_mul(height).wrapping_mul(width),
        );

        VoxelGridLaunch::new(
            len,
            channel_len,
            channels,
            depth,
            height,
            width,
            depth,
            height,
            width,
            rank.get(),
        )
    }
}

#[cube]
impl VoxelGrid {
    pub fn locate(&self, at: u32) -> Coordinates {
        let (row, x) = self.by_width.div_mod(at);
        let (slice, y) = self.by_height.div_mod(row);
        let (channel, z) = self.by_depth.div_mod(slice);
        Coordinates { channel, z, y, x }
    }

    /// Whether there is a voxel that far from `place`.
    pub fn has(&self, place: &Coordinates, dz: i32, dy: i32, dx: i32) -> bool {
        place.z + u32::reinterpret(dz) < self.depth
            && place.y + u32::reinterpret(dy) < self.height
            && place.x + u32::reinterpret(dx) < self.width
    }

    /// The index of the voxel that far from `at`.
    pub fn moved(&self, at: u32, dz: i32, dy: i32, dx: i32) -> u32 {
        let rows = u32::reinterpret(dz) * self.height + u32::reinterpret(dy);
        at + rows * self.width + u32::reinterpret(dx)
    }

    /// Whether `place` is one of the `margin` outermost voxels along some axis.
    pub fn is_near_edge(&self, place: &Coordinates, margin: u32) -> bool {
        let along_z = if comptime!(self.rank == 3) { margin } else { 0u32.runtime() };
        place.z.min(self.depth - 1 - place.z) < along_z
            || place.y.min(self.height - 1 - place.y) < margin
            || place.x.min(self.width - 1 - place.x) < margin
    }

    /// Writes the sample and the channel of `place` into a list, from `at` on.
    pub fn write_channel(&self, place: &Coordinates, list: &mut [f64], at: usize) {
        list[at] = (place.channel / self.channels) as f64;
        list[at + 1] = (place.channel % self.channels) as f64;
    }

    /// Writes the ZYX or YX of `place` into a list, from `at` on.
    pub fn write_position(&self, place: &Coordinates, list: &mut [f64], at: usize) {
        list[at] = place.z as f64;
        list[at + comptime!(self.rank - 2)] = place.y as f64;
        list[at + comptime!(self.rank - 1)] = place.x as f64;
    }
}

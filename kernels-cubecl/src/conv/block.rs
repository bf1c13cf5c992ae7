//! Coordinates and boxes in kernels. The arithmetic wraps, so a coordinate before an array's start
//! is past its end too.

use cubecl::{prelude::*, std::FastDivmod};

#[derive(CubeType, CubeLaunch, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub(super) struct Zyx {
    pub z: u32,
    pub y: u32,
    pub x: u32,
}

impl Zyx {
    pub fn arg([z, y, x]: [usize; 3]) -> ZyxLaunch {
        ZyxLaunch::new(z as u32, y as u32, x as u32)
    }
}

#[cube]
impl Zyx {
    pub fn plus(&self, other: &Zyx) -> Zyx {
        Zyx { z: self.z + other.z, y: self.y + other.y, x: self.x + other.x }
    }

    pub fn times(&self, other: &Zyx) -> Zyx {
        Zyx { z: self.z * other.z, y: self.y * other.y, x: self.x * other.x }
    }

    pub fn dot(&self, other: &Zyx) -> u32 {
        self.z * other.z + self.y * other.y + self.x * other.x
    }

    pub fn is_within(&self, extent: &Zyx) -> bool {
        (self.z < extent.z) & (self.y < extent.y) & (self.x < extent.x)
    }
}

/// A box whose places are counted in C order.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Block {
    pub extent: Zyx,
    pub len: u32,
    by_len: FastDivmod<u32>,
    by_height: FastDivmod<u32>,
    by_width: FastDivmod<u32>,
}

impl Block {
    pub fn arg(extent: [usize; 3]) -> BlockLaunch {
        let len = extent.iter().product::<usize>() as u32;
        BlockLaunch::new(Zyx::arg(extent), len, len, extent[1] as u32, extent[2] as u32)
    }
}

#[cube]
impl Block {
    /// From `len` on, z is past the box.
    pub fn locate(&self, at: u32) -> Zyx {
        let (row, x) = self.by_width.div_mod(at);
        let (z, y) = self.by_height.div_mod(row);
        Zyx { z, y, x }
    }

    /// In a row of such boxes: which one holds `at`, and where.
    pub fn split(&self, at: u32) -> (u32, Zyx) {
        let (number, rest) = self.by_len.div_mod(at);
        (number, self.locate(rest))
    }
}

/// The voxels of an `[N, C, Z, Y, X]` array, with strides in vectors of any size.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Layout {
    pub extent: Zyx,
    pub strides: Zyx,
    pub sample_stride: u32,
    pub channel_stride: u32,
    /// The vectors of one voxel.
    pub vectors: u32,
}

impl Layout {
    pub fn arg(shape: [usize; 5], strides: [usize; 5], vector: usize) -> LayoutLaunch {
        let ([_, channels, extent @ ..], [sample, channel, voxel @ ..]) = (shape, strides);
        LayoutLaunch::new(
            Zyx::arg(extent),
            Zyx::arg(voxel.map(|stride| stride / vector)),
            (sample / vector) as u32,
            channel as u32,
            (channels / vector) as u32,
        )
    }
}

#[cube]
impl Layout {
    /// The index of a voxel's first vector.
    pub fn index(&self, sample: u32, place: &Zyx) -> u32 {
        sample * self.sample_stride + place.dot(&self.strides)
    }
}

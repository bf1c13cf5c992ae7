//! How leaves are named and stored.
//!
//! A key is a leaf's z, y and x in 21 bits each, so keys ascend in C order. A leaf's voxel is bit
//! `64z + 8y + x` of its 16 words.

use cubecl::prelude::*;

use crate::{
    Error, Result,
    math::{bits::RankedBits, search::count_less},
};

/// What is added to a voxel's coordinates, so that none is negative.
pub(crate) const BIAS: u32 = 1 << 23;
pub(crate) const LEAF_WORDS: u32 = 16;
pub(crate) const AXIS_BITS: u64 = 21;
/// The leaves along an axis.
pub(crate) const AXIS_LEN: u32 = 1 << AXIS_BITS;

/// Coordinates with their bias, unless they are out of range.
pub(super) fn biased(voxel: [i64; 3]) -> Result<[u32; 3]> {
    let range = -i64::from(BIAS)..i64::from(BIAS);
    if !voxel.iter().all(|at| range.contains(at)) {
        return Err(Error::Limit(format!(
            "{voxel:?} is past the limit of a sparse grid, −2^23 to 2^23 − 1"
        )));
    }
    Ok(voxel.map(|at| (at + i64::from(BIAS)) as u32))
}

pub(super) fn origin_of(key: u64) -> [i32; 3] {
    [0, 1, 2].map(|axis| (8 * along(key, axis)) as i32 - BIAS as i32)
}

/// The key of the leaf at these coordinates, which count leaves.
#[cube]
pub(crate) fn key_at(z: u32, y: u32, x: u32) -> u64 {
    ((((z as u64) << AXIS_BITS) | y as u64) << AXIS_BITS) | x as u64
}

/// One of a leaf's coordinates.
#[cube]
pub(crate) fn along(key: u64, #[comptime] axis: u64) -> u32 {
    (key >> comptime!((2 - axis) * AXIS_BITS)) as u32 % AXIS_LEN
}

#[cube]
pub(super) fn bit_at(z: u32, y: u32, x: u32) -> u32 {
    64 * (z % 8) + 8 * (y % 8) + x % 8
}

#[derive(CubeType, CubeLaunch)]
pub(crate) struct Leaves {
    pub keys: Box<[u64]>,
    voxels: RankedBits,
    pub len: u32,
}

#[cube]
impl Leaves {
    /// How many leaves have a lesser key.
    pub fn before(&self, key: u64) -> u32 {
        count_less::<u64>(&self.keys, self.len, key)
    }

    /// The leaf with `key`, or `len` if there is none.
    pub fn find(&self, key: u64) -> u32 {
        let mut leaf = self.before(key);
        if leaf < self.len {
            leaf = select(self.keys[leaf as usize] == key, leaf, self.len);
        }
        leaf
    }

    pub fn word(&self, leaf: u32, word: u32) -> u32 {
        self.voxels.words[(leaf * LEAF_WORDS + word) as usize]
    }

    /// The square of voxels at `z`.
    pub fn slice(&self, leaf: u32, z: u32) -> u64 {
        ((self.word(leaf, 2 * z + 1) as u64) << 32) | self.word(leaf, 2 * z) as u64
    }

    /// The number of the active voxel at `bit`, or of the next.
    pub fn index(&self, leaf: u32, bit: u32) -> u32 {
        self.voxels.rank(leaf * LEAF_WORDS + bit / 32, bit % 32)
    }

    /// The biased coordinates of a voxel.
    pub fn position(&self, leaf: u32, bit: u32) -> (u32, u32, u32) {
        let key = self.keys[leaf as usize];
        let (z, y, x) = (along(key, 0u64), along(key, 1u64), along(key, 2u64));
        (8 * z + bit / 64, 8 * y + bit / 8 % 8, 8 * x + bit % 8)
    }
}

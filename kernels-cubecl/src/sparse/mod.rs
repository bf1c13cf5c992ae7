//! A sparse mask in the manner of NanoVDB, and its connected components.
//!
//! Space is cut into *leaves* of 8³ voxels. Only leaves with an active voxel exist. Each takes 136
//! bytes: its key, a bit for each voxel, and what turns a bit into an index.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

mod builder;
pub(crate) mod leaves;
mod voxels;

pub use builder::SparseGridBuilder;
use cubecl::prelude::*;
use leaves::LeavesLaunch;

use crate::{DeviceArray, Result, math::bits::RankedBitsLaunch};

/// A sparse mask on a device, of active voxels at ZYX coordinates from −2^23 to 2^23 − 1. Clones
/// share the buffers.
///
/// The voxels are numbered leaf by leaf, with the 8³ leaves in C order, and in C order within each.
/// A list of a value for each active voxel, such as its label, is in that order.
#[derive(Clone, Debug)]
pub struct SparseGrid {
    /// Ascending `u64`s.
    keys: DeviceArray,
    masks: DeviceArray,
    /// The active voxels before each word of the masks.
    ranks: DeviceArray,
    active: usize,
}

impl SparseGrid {
    /// Starts an empty grid.
    pub fn builder(client: &Client) -> SparseGridBuilder {
        SparseGridBuilder::new(client)
    }

    /// The number of active voxels.
    pub fn active_voxels(&self) -> usize {
        self.active
    }

    /// The number of leaves, which are the blocks of 8³ that have an active voxel.
    pub fn leaves(&self) -> usize {
        self.keys.len()
    }

    /// The bytes of device memory that the grid takes.
    pub fn bytes(&self) -> usize {
        [&self.keys, &self.masks, &self.ranks].map(|it| it.len() * it.element().size()).iter().sum()
    }

    /// Downloads the coordinates of each leaf's first voxel.
    ///
    /// # Errors
    ///
    /// If the device has failed.
    pub fn read_leaf_origins(&self) -> Result<Vec<[i32; 3]>> {
        Ok(self.keys.to_vec()?.into_iter().map(leaves::origin_of).collect())
    }

    /// The client of the device that holds the grid.
    pub fn client(&self) -> &Client {
        self.keys.client()
    }

    pub(crate) fn arg(&self) -> LeavesLaunch {
        let voxels = RankedBitsLaunch::new(self.masks.arg(), self.ranks.arg());
        LeavesLaunch::new(self.keys.arg(), voxels, self.leaves() as u32)
    }
}

//! Connected components, numbered as `scipy.ndimage.label` does: from 1, by their first voxel in
//! C order. Results do not depend on the device or on how its units are scheduled.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

mod dense;
mod filter;
mod forest;
mod largest;
mod objects;
mod random_subset;
mod records;
mod regions;
pub(crate) mod seeded;
mod segments;
mod sparse;

pub use dense::Labelling;
pub use filter::Filter;
pub use objects::list_objects;
pub use random_subset::RandomSubset;
pub use regions::{Region, Regions, list_regions};

use crate::{DeviceArray, Error, Result, memory::OVERFLOW, sparse::SparseGrid};

/// What two voxels must share to be neighbours in a connected component.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Connectivity {
    /// A face: 6 neighbours, or 4 in a plane.
    #[default]
    Faces,
    /// At least an edge: 18 neighbours, or 8 in a plane.
    Edges,
    /// At least a corner: 26 neighbours, or 8 in a plane.
    Corners,
}

impl Connectivity {
    /// The connectivity with so many `neighbours` in `rank` dimensions.
    ///
    /// # Errors
    ///
    /// Unless `neighbours` is 4 or 8 in 2 dimensions, or 6, 18 or 26 in 3.
    pub fn with_neighbours(neighbours: usize, rank: usize) -> Result<Self> {
        match (rank, neighbours) {
            (2, 4) | (3, 6) => Ok(Self::Faces),
            (2, 8) | (3, 18) => Ok(Self::Edges),
            (3, 26) => Ok(Self::Corners),
            _ => Err(Error::Mismatch(format!(
                "the connectivity is 4 or 8 in 2D, and 6, 18 or 26 in 3D, not {neighbours} in {rank}D"
            ))),
        }
    }

    /// Along how many axes a neighbour may differ.
    pub(crate) fn reach(self) -> u32 {
        match self {
            Self::Faces => 1,
            Self::Edges => 2,
            Self::Corners => 3,
        }
    }
}

/// Connected components on the device, as an id for each voxel. Each channel of each sample counts
/// its ids from 1.
#[derive(Clone, Debug)]
pub struct Components {
    pub(crate) labels: DeviceArray,
    /// Callers can write these and the labels, so kernels trust neither.
    pub(crate) offsets: DeviceArray,
    /// Where the labels lie, unless they are dense.
    pub(crate) grid: Option<SparseGrid>,
}

impl Components {
    /// Each voxel's id as `u32`, which is 0 in the background. A [`SparseGrid`] has one for each
    /// active voxel.
    pub fn labels(&self) -> &DeviceArray {
        &self.labels
    }

    /// For each of the `N · C` channels, a `u32` that counts the components of those before it.
    /// The total follows.
    pub fn offsets(&self) -> &DeviceArray {
        &self.offsets
    }

    /// Waits for the device, and gives the number of components in each of the `N · C` channels.
    ///
    /// # Errors
    ///
    /// If these were filtered from more components than were measured, or the device has failed.
    pub fn read_counts(&self) -> Result<Vec<usize>> {
        let offsets = self.offsets.to_vec::<u32>()?;
        if offsets.contains(&OVERFLOW) {
            return Err(Error::Mismatch("more components were filtered than were measured".into()));
        }
        Ok(offsets.windows(2).map(|pair| (pair[1].saturating_sub(pair[0])) as usize).collect())
    }

    fn channels(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The labels in one channel, and at least 1, so that it can divide.
    fn channel_len(&self) -> u32 {
        (self.labels.len() / self.channels().max(1)).max(1) as u32
    }
}

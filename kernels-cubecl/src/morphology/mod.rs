//! What a mask encloses, and how far its voxels lie from its edge. A mask is the voxels of any
//! array that are not zero. Erosion and dilation are [filters](crate::filter::Algebra).

mod distance;

pub use distance::{Distances, Metric, Target};

use crate::{
    DeviceArray, Result, Selection,
    components::{
        Connectivity, Labelling,
        seeded::{Seeds, seeded},
    },
};

/// `scipy.ndimage.binary_fill_holes` in `rank` axes, as `u8`. `connectivity` is the background's.
pub fn fill_holes(
    mask: &DeviceArray,
    connectivity: Connectivity,
    rank: usize,
) -> Result<DeviceArray> {
    seeded(mask, Labelling::new(connectivity).selection(Selection::Zero), Seeds::Edge(rank))
}

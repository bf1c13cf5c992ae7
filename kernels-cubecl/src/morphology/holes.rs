use crate::{
    DeviceArray, Rank, Result, Selection,
    components::{
        Connectivity, Labelling,
        seeded::{Seeds, seeded},
    },
};

/// Fills the holes of `mask`, as `scipy.ndimage.binary_fill_holes` does in `rank` axes.
/// `connectivity` is the background's, and the result is a `u8` mask.
///
/// # Errors
///
/// If the device has no room for labelling the background.
pub fn fill_holes(
    mask: &DeviceArray,
    connectivity: Connectivity,
    rank: Rank,
) -> Result<DeviceArray> {
    seeded(mask, Labelling::new(connectivity).selection(Selection::Zero), Seeds::Edge(rank))
}

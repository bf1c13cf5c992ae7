use crate::{
    DeviceArray, Rank, Result, Selection,
    components::{
        Connectivity, Labelling,
        seeded::{Seeds, seeded},
    },
};

/// `scipy.ndimage.binary_fill_holes` in `rank` axes, as `u8`. `connectivity` is the background's.
pub fn fill_holes(
    mask: &DeviceArray,
    connectivity: Connectivity,
    rank: Rank,
) -> Result<DeviceArray> {
    seeded(mask, Labelling::new(connectivity).selection(Selection::Zero), Seeds::Edge(rank))
}

use cubecl::prelude::*;

use crate::{
    DeviceArray,
    components::records::{RegionRecords, RegionRecordsLaunch, new_tally},
    math::bits::pop_lowest,
    sparse::{
        SparseGrid,
        leaves::{LEAF_WORDS, Leaves},
    },
    walk::{items, spread},
};

/// Adds each active voxel of `grid` to the record of the component that `labels` gives it.
pub fn measure_sparse(grid: &SparseGrid, labels: &DeviceArray, records: RegionRecordsLaunch) {
    assert_eq!(labels.len(), grid.active_voxels());
    let (client, (cubes, units)) = (grid.client(), spread(grid.client(), grid.leaves()));
    // SAFETY: each active voxel has a label. Whatever that is, only a record that exists is written.
    unsafe { measure::launch_unchecked(client, cubes, units, grid.arg(), labels.arg(), records) }
}

#[cube(launch_unchecked)]
fn measure(leaves: &Leaves, labels: &[u32], records: &RegionRecords) {
    let mut tally = new_tally();
    for leaf in items(leaves.len) {
        for word in 0..LEAF_WORDS {
            let mut pending = leaves.word(leaf, word);
            while pending != 0 {
                let bit = 32 * word + pop_lowest(&mut pending);
                let (id, (z, y, x)) =
                    (labels[leaves.index(leaf, bit) as usize], leaves.position(leaf, bit));
                if id != 0 {
                    records.add(&mut tally, id - 1, z, y, x);
                }
            }
        }
    }
    records.flush(&mut tally);
}

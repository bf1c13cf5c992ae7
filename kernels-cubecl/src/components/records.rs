//! How voxels are added to their component's record.
//!
//! A unit adds up a run of one component's voxels by itself, and only then touches the record.

use cubecl::prelude::*;

/// The indices of a record's `u64`s. All start at 0 and only grow, so the least coordinates are
/// kept inverted.
pub(super) const SIZE: usize = 0;
pub(super) const SUMS: usize = 1;
pub(super) const ENDS: usize = 4;
pub(super) const INVERTED_STARTS: usize = 7;
pub(super) const RECORD_LEN: usize = 10;
/// After its own record, a tally says whose it is.
const COMPONENT: usize = RECORD_LEN;

/// A record for each of the first `capacity` components. Voxels of any other are dropped.
#[derive(CubeType, CubeLaunch)]
pub(super) struct RegionRecords {
    fields: Box<[Atomic<u64>]>,
    capacity: u32,
}

#[cube]
pub(super) fn new_tally() -> Array<u64> {
    let mut tally = Array::<u64>::new(comptime!(RECORD_LEN + 1));
    #[unroll]
    for field in 0..comptime!(RECORD_LEN + 1) {
        tally[field] = 0;
    }
    tally
}

#[cube]
impl RegionRecords {
    pub fn add(&self, tally: &mut Array<u64>, component: u32, z: u32, y: u32, x: u32) {
        if tally[COMPONENT] != component as u64 {
            self.flush(tally);
            tally[COMPONENT] = component as u64;
        }
        tally[SIZE] += 1;
        add_along(tally, z, 0usize);
        add_along(tally, y, 1usize);
        add_along(tally, x, 2usize);
    }

    /// Moves the tally into its record.
    pub fn flush(&self, tally: &mut Array<u64>) {
        let is_due = tally[SIZE] > 0 && tally[COMPONENT] < self.capacity as u64;
        let record = tally[COMPONENT] as usize * RECORD_LEN;
        if is_due {
            #[unroll]
            for field in 0..RECORD_LEN {
                if comptime!(field < ENDS) {
                    self.fields[record + field].fetch_add(tally[field]);
                } else {
                    self.fields[record + field].fetch_max(tally[field]);
                }
            }
        }
        #[unroll]
        for field in 0..RECORD_LEN {
            tally[field] = 0;
        }
    }
}

#[cube]
fn add_along(tally: &mut Array<u64>, coordinate: u32, #[comptime] axis: usize) {
    let (sum, end) = (comptime!(SUMS + axis), comptime!(ENDS + axis));
    let start = comptime!(INVERTED_STARTS + axis);
    tally[sum] += coordinate as u64;
    tally[end] = tally[end].max(coordinate as u64 + 1);
    tally[start] = tally[start].max(!coordinate as u64);
}

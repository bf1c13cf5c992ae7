//! The size, box and centroid of each component.

use std::array::from_fn;

use cubecl::{ir::UIntKind, prelude::*};

use super::{
    Components,
    tally::{ENDS, INVERTED_STARTS, RECORD_LEN, Records, RecordsLaunch, SIZE, SUMS, new_tally},
};
use crate::{
    DeviceArray, Error, Result,
    clear::clear,
    sparse::BIAS,
    walk::{items, spread},
};

/// The voxels that a unit takes at a time. The more, the less often it touches a shared record.
const STRETCH: u32 = 256;

/// A component's measures, in ZYX voxels.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Region {
    /// The number of its voxels.
    pub size: usize,
    /// The first voxel of its bounding box.
    pub start: [i64; 3],
    /// One past the last.
    pub end: [i64; 3],
    /// The mean of its voxels' coordinates.
    pub centroid: [f64; 3],
}

/// The measures of some [`Components`], on the device.
#[derive(Clone, Debug)]
pub struct Regions {
    pub(super) components: Components,
    pub(super) records: DeviceArray,
}

impl Components {
    /// Measures up to `capacity` components in all, in 80 bytes each. If there are more, reading
    /// or filtering the result fails.
    pub fn measure(&self, capacity: usize) -> Result<Regions> {
        let (client, [_, _, depth, height, width]) = (self.labels.client(), self.labels.shape());
        let shape = [1, 1, 1, capacity, RECORD_LEN];
        let records = DeviceArray::empty(client, ElemType::UInt(UIntKind::U64), shape)?;
        clear(&records);
        let arg = RecordsLaunch::new(records.arg(), capacity as u32);
        if let Some(grid) = &self.grid {
            grid.measure(&self.labels, arg);
        } else {
            let len = self.labels.len() as u32;
            let (cubes, units) = spread(client, len.div_ceil(STRETCH) as usize);
            // SAFETY: each voxel has a label and its channel an offset. Records are checked.
            unsafe {
                measure::launch_unchecked(
                    client,
                    cubes,
                    units,
                    self.labels.arg(),
                    self.offsets.arg(),
                    arg,
                    len,
                    depth as u32,
                    height as u32,
                    width as u32,
                );
            }
        }
        Ok(Regions { components: self.clone(), records })
    }
}

impl Regions {
    pub(super) fn capacity(&self) -> usize {
        self.records.len() / RECORD_LEN
    }

    /// Waits for the device. Each of the `N · C` channels has a list, in which id `i` is at `i − 1`.
    pub fn read(&self) -> Result<Vec<Vec<Region>>> {
        let counts = self.components.read_counts()?;
        let (count, capacity) = (counts.iter().sum(), self.capacity());
        if count > capacity {
            return Err(Error::Capacity { count, capacity });
        }
        let bias = if self.components.grid.is_some() { BIAS.into() } else { 0 };
        let records = self.records.prefix([1, 1, 1, count, RECORD_LEN])?.to_vec::<i64>()?;
        let mut regions = records.chunks(RECORD_LEN).map(|record| Region {
            size: record[SIZE] as usize,
            start: from_fn(|axis| i64::from(!(record[INVERTED_STARTS + axis] as u32)) - bias),
            end: from_fn(|axis| record[ENDS + axis] - bias),
            centroid: from_fn(|axis| {
                (record[SUMS + axis] - bias * record[SIZE]) as f64 / record[SIZE] as f64
            }),
        });
        Ok(counts.into_iter().map(|count| regions.by_ref().take(count).collect()).collect())
    }
}

#[cube(launch_unchecked)]
fn measure(
    labels: &[u32],
    offsets: &[u32],
    records: &Records,
    len: u32,
    depth: u32,
    height: u32,
    width: u32,
) {
    let mut tally = new_tally();
    for stretch in items(len.div_ceil(STRETCH)) {
        let mut at = stretch * STRETCH;
        let end = (at + STRETCH).min(len);
        while at < end {
            let (row, first) = (at / width, at % width);
            let (slice, y) = (row / height, row % height);
            let (earlier, z) = (offsets[(slice / depth) as usize], slice % depth);
            let count = (width - first).min(end - at);
            for step in 0..count {
                let id = labels[(at + step) as usize];
                if id != 0 {
                    records.add(&mut tally, earlier + id - 1, z, y, first + step);
                }
            }
            at += count;
        }
    }
    records.flush(&mut tally);
}

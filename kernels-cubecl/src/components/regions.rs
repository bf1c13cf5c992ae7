//! The size, box and centroid of each component.

use std::array::from_fn;

use cubecl::{ir::UIntKind, prelude::*};

use super::{
    Components,
    records::{
        ENDS, INVERTED_STARTS, RECORD_LEN, RegionRecords, RegionRecordsLaunch, SIZE, SUMS,
        new_tally,
    },
    sparse::measure_sparse,
};
use crate::{
    DeviceArray, Error, Rank, Result, clear,
    math::search::count_less,
    memory::U32,
    sparse::leaves::BIAS,
    walk::{items, spread},
};

/// The voxels that a unit takes at a time. The more, the less often it touches a shared record.
const STRETCH: u32 = 256;

/// The size, bounding box and centroid of one connected component, in ZYX voxels.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Region {
    /// The number of the component's voxels.
    pub size: usize,
    /// The first voxel of the bounding box.
    pub start: [i64; 3],
    /// One past the last voxel of the bounding box.
    pub end: [i64; 3],
    /// The mean of the voxels' coordinates.
    pub centroid: [f64; 3],
}

/// The [`Region`] of each of some [`Components`], on the device.
#[derive(Clone, Debug)]
pub struct Regions {
    pub(super) components: Components,
    pub(super) records: DeviceArray,
}

impl Components {
    /// Measures up to `capacity` components in all, in 80 bytes each. If there are more, reading or
    /// filtering the result fails.
    ///
    /// # Errors
    ///
    /// If the device has no room for so many.
    pub fn measure(&self, capacity: usize) -> Result<Regions> {
        let (client, [_, _, depth, height, width]) = (self.labels.client(), self.labels.shape());
        let shape = [1, 1, 1, capacity, RECORD_LEN];
        let records = DeviceArray::empty(client, ElemType::UInt(UIntKind::U64), shape)?;
        clear(&records);
        let arg = RegionRecordsLaunch::new(records.arg(), capacity as u32);
        if let Some(grid) = &self.grid {
            measure_sparse(grid, &self.labels, arg);
        } else {
            let len = self.labels.len() as u32;
            let (cubes, units) = spread(client, len.div_ceil(STRETCH) as usize);
            // SAFETY: each voxel has a label and its channel an offset. Whatever those hold, only a
            // record that exists is written.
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

/// A [list](crate::features) of the components that have these dense `labels` and `offsets`. It
/// waits for the device.
///
/// A row is the sample, channel, id and size, and then the box's first voxel, its end and the
/// centroid, each in `rank` axes.
///
/// # Errors
///
/// If the arrays are not `u32`, `offsets` is not one longer than the number of channels, or the
/// device has failed.
pub fn list_regions(
    labels: &DeviceArray,
    offsets: &DeviceArray,
    rank: Rank,
) -> Result<DeviceArray> {
    labels.expect_u32("measuring")?;
    let shape = [1, 1, 1, 1, labels.channels().saturating_add(1)];
    offsets.expect_exactly("measuring", labels.client(), U32, shape)?;
    let components = Components { labels: labels.clone(), offsets: offsets.clone(), grid: None };
    components.measure(components.read_counts()?.iter().sum())?.list(rank)
}

impl Regions {
    pub(super) fn capacity(&self) -> usize {
        self.records.len() / RECORD_LEN
    }

    fn list(&self, rank: Rank) -> Result<DeviceArray> {
        let Components { labels, offsets, .. } = &self.components;
        let (client, rank) = (labels.client(), rank.get());
        let list = DeviceArray::matrix(client, [self.capacity(), 4 + 3 * rank])?;
        let ((cubes, units), channels) =
            (spread(client, self.capacity()), labels.shape()[1] as u32);
        // SAFETY: each record has a row, and a channel is searched for among the offsets.
        unsafe {
            describe::launch_unchecked(
                client,
                cubes,
                units,
                self.records.arg(),
                offsets.arg(),
                list.arg(),
                channels,
                rank,
            )
        }
        Ok(list)
    }

    /// Waits for the device, and gives a list for each of the `N · C` channels, in which id `i` is
    /// at `i − 1`.
    ///
    /// # Errors
    ///
    /// If there are more components than were measured, or the device has failed.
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
    records: &RegionRecords,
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

#[cube(launch_unchecked)]
fn describe(
    records: &[u64],
    offsets: &[u32],
    list: &mut [f64],
    channels: u32,
    #[comptime] rank: usize,
) {
    for number in items((records.len() / RECORD_LEN) as u32) {
        let channel = count_less::<u32>(offsets, offsets.len() as u32, number + 1).max(1) - 1;
        let (record, row) =
            (number as usize * RECORD_LEN, number as usize * comptime!(4 + 3 * rank));
        let size = records[record + SIZE] as f64;
        list[row] = (channel / channels) as f64;
        list[row + 1] = (channel % channels) as f64;
        list[row + 2] = (number - offsets[channel as usize] + 1) as f64;
        list[row + 3] = size;
        #[unroll]
        for axis in 0..rank {
            let (field, column) = (record + comptime!(3 - rank + axis), row + 4 + axis);
            list[column] = !(records[field + INVERTED_STARTS] as u32) as f64;
            list[column + rank] = records[field + ENDS] as f64;
            list[column + 2 * rank] = records[field + SUMS] as f64 / size;
        }
    }
}

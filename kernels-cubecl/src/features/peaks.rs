use cubecl::prelude::*;

use super::ranking::{REJECTED, best, rank_key};
use crate::{
    DeviceArray, Rank, Result,
    histopyramid::nonzero_indices,
    math::{
        search::count_less,
        sort_key::key_of,
        summary::{MAXIMUM, MINIMUM, SUMMARY_LEN},
    },
    memory::{F32, U8, U64},
    precision::{OFFSET_LEN, offset_of},
    walk::{Access, VoxelGrid, Walk, WalkPlan, cube, items, spread},
};

/// A voxel's state is 0 unless it is one of these.
const UNDECIDED: u8 = 1;
const ACCEPTED: u8 = 2;

/// Finds local maxima, as scikit-image's `peak_local_max` does.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct PeakFinder {
    distance: u16,
    margin: u16,
    absolute: Option<f64>,
    relative: Option<f64>,
    limit: usize,
}

impl PeakFinder {
    /// Finds peaks that lie at least `distance` apart along some axis, and `margin` from the edge.
    pub fn new(distance: u16, margin: u16) -> Self {
        Self { distance, margin, absolute: None, relative: None, limit: usize::MAX }
    }

    /// Keeps only peaks above `absolute`, or else above the channel's least value, and above
    /// `relative` times its greatest.
    pub fn thresholds(self, absolute: Option<f64>, relative: Option<f64>) -> Self {
        Self { absolute, relative, ..self }
    }

    /// Keeps only the `limit` highest peaks of each channel.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// A [list](crate::features) of each peak's sample, channel, position and value, with each
    /// channel's highest first. It waits for the device.
    ///
    /// `greatest` is the maximum filter of `image` over `2·distance + 1`, and `summary` has its
    /// extremes. All are relative to `offsets`, as [`centre`](crate::precision::centre) gives them.
    ///
    /// # Errors
    ///
    /// If an array is not `f32` or its shape does not fit the image, or the device has failed.
    pub fn launch(
        self,
        [image, greatest, summary, offsets]: [&DeviceArray; 4],
        rank: Rank,
    ) -> Result<DeviceArray> {
        let (client, shape, columns) = (image.client(), image.shape(), rank.get() + 3);
        let per_channel = |len| [shape[0], shape[1], 1, 1, len];
        image.expect_f32("finding peaks")?;
        greatest.expect_exactly("finding peaks", client, F32, shape)?;
        summary.expect_exactly("finding peaks", client, F32, per_channel(SUMMARY_LEN))?;
        offsets.expect_exactly("finding peaks", client, F32, per_channel(OFFSET_LEN))?;
        if image.is_empty() {
            return DeviceArray::matrix(client, [0, columns]);
        }
        let (states, grid) = (image.empty_of(U8)?, || VoxelGrid::arg(image.shape(), rank));
        let walk =
            WalkPlan::new(client, Access::Stream, image.channels(), image.len() / image.channels());
        let [absolute, relative] = [self.absolute, self.relative].map(|it| it.unwrap_or(f64::NAN));
        // SAFETY: the walk covers the arrays, and each channel has a summary and an offset.
        unsafe {
            find_candidates::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                image.arg(),
                greatest.arg(),
                summary.arg(),
                offsets.arg(),
                states.arg(),
                PeakLimitsLaunch::new(absolute, relative, self.margin.into()),
                grid(),
                walk.arg(),
            );
        }
        let candidates = nonzero_indices(&states)?;
        if self.distance > 1 {
            let ((cubes, units), reach) =
                (cube::geometry(client, image.channels()), i32::from(self.distance) - 1);
            // SAFETY: candidates are voxels, and a neighbour is read only if it exists.
            unsafe {
                suppress_neighbours::launch_unchecked(
                    client,
                    cubes,
                    units,
                    candidates.arg(),
                    states.arg(),
                    grid(),
                    reach,
                )
            }
        }
        let (keys, (cubes, units)) = (candidates.empty_of(U64)?, spread(client, candidates.len()));
        // SAFETY: each candidate has a key.
        unsafe {
            rank_candidates::launch_unchecked(
                client,
                cubes.clone(),
                units,
                image.arg(),
                candidates.arg(),
                states.arg(),
                keys.arg(),
                grid(),
            )
        }
        let chosen = best(keys, self.limit)?;
        let list = DeviceArray::matrix(client, [chosen.len(), columns])?;
        // SAFETY: the chosen are numbers of candidates, and each has a row.
        unsafe {
            describe::launch_unchecked(
                client,
                cubes,
                units,
                image.arg(),
                candidates.arg(),
                chosen.arg(),
                offsets.arg(),
                list.arg(),
                grid(),
            )
        }
        Ok(list)
    }
}

/// What a peak must exceed, and how far it must be from the edge. A threshold that is not given is
/// NaN.
#[derive(CubeType, CubeLaunch)]
struct PeakLimits {
    absolute: f64,
    relative: f64,
    margin: u32,
}

#[cube(launch_unchecked)]
fn find_candidates(
    image: &[f32],
    greatest: &[f32],
    summary: &[f32],
    offsets: &[f32],
    states: &mut [u8],
    limits: PeakLimits,
    grid: VoxelGrid,
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let own = run.row as usize * SUMMARY_LEN;
        let (least, most) = (summary[own + MINIMUM], summary[own + MAXIMUM]);
        let offset = offset_of(offsets, run.row);
        let relative = (limits.relative * (most as f64 + offset) - offset) as f32;
        let absolute = select(limits.absolute.is_nan(), least, (limits.absolute - offset) as f32);
        let threshold = select(relative > absolute, relative, absolute);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = run.offset + column;
            let mut is_peak = false;
            if image[at as usize] == greatest[at as usize] && image[at as usize] > threshold {
                is_peak = least < most && !grid.is_near_edge(&grid.locate(at), limits.margin);
            }
            states[at as usize] = select(is_peak, UNDECIDED, 0u8);
        }
    }
}

/// Rejects each candidate that has an accepted one before it and within `reach`. Such two are
/// equally high, so C order is also the order of height.
#[cube(launch_unchecked)]
fn suppress_neighbours(candidates: &[u32], states: &mut [u8], grid: VoxelGrid, reach: i32) {
    let (len, cube_size) = (candidates.len() as u32, cube::size());
    for channel in cube::tasks(grid.len / grid.channel_len) {
        let first = count_less::<u32>(candidates, len, channel * grid.channel_len);
        let end = count_less::<u32>(candidates, len, (channel + 1) * grid.channel_len);
        for round in range_stepped(first, end, cube_size.runtime()) {
            let number = round + cube::unit();
            let mut is_open = number < end;
            while cube::any(is_open) {
                if is_open {
                    let at = candidates[number as usize];
                    let earlier = strongest_before(&*states, &grid, at, reach);
                    is_open = earlier == UNDECIDED;
                    states[at as usize] = ACCEPTED - earlier;
                }
            }
        }
    }
}

#[cube]
fn strongest_before(states: &[u8], grid: &VoxelGrid, at: u32, reach: i32) -> u8 {
    let place = grid.locate(at);
    let mut strongest = 0u8;
    for dz in -reach.min(place.z as i32)..1 {
        for dy in -reach..select(dz < 0, reach + 1, 1) {
            let mut dx = -reach;
            while dx < select(dz < 0 || dy < 0, reach + 1, 0) && strongest < ACCEPTED {
                if grid.has(&place, dz, dy, dx) {
                    strongest = strongest.max(states[grid.moved(at, dz, dy, dx) as usize]);
                }
                dx += 1;
            }
        }
    }
    strongest
}

#[cube(launch_unchecked)]
fn rank_candidates(
    image: &[f32],
    candidates: &[u32],
    states: &[u8],
    keys: &mut [u64],
    grid: VoxelGrid,
) {
    for number in items(candidates.len() as u32) {
        let at = candidates[number as usize];
        // Adding 0 makes −0 equal to 0.
        let score = u32::reinterpret(key_of(image[at as usize] + 0.0)) ^ 0x8000_0000u32;
        let key = rank_key(at / grid.channel_len, score);
        keys[number as usize] = select(states[at as usize] == 0, REJECTED, key);
    }
}

#[cube(launch_unchecked)]
fn describe(
    image: &[f32],
    candidates: &[u32],
    chosen: &[u32],
    offsets: &[f32],
    list: &mut [f64],
    grid: VoxelGrid,
) {
    for number in items(chosen.len() as u32) {
        let at = candidates[chosen[number as usize] as usize];
        let (place, row) = (grid.locate(at), number as usize * comptime!(grid.rank + 3));
        grid.write_channel(&place, list, row);
        grid.write_position(&place, list, row + 2);
        list[row + comptime!(grid.rank + 2)] =
            image[at as usize] as f64 + offset_of(offsets, place.channel);
    }
}

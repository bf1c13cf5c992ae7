//! Drops components by their size, and numbers the rest anew.

use cubecl::{prelude::*, std::FastDivmod};

use super::{
    Components, Regions, largest,
    records::{RECORD_LEN, SIZE},
};
use crate::{
    Result, Scratch,
    math::search::count_less,
    memory::{Needs, OVERFLOW},
    scan::{self, status_words},
    walk::{items, spread},
};

/// Which connected components to keep, by their size. The default keeps all.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Filter {
    min_size: usize,
    max_size: Option<usize>,
    largest: Option<usize>,
}

impl Filter {
    /// Keeps only components of at least so many voxels.
    pub fn min_size(self, voxels: usize) -> Self {
        Self { min_size: voxels, ..self }
    }

    /// Keeps only components of at most so many voxels.
    pub fn max_size(self, voxels: usize) -> Self {
        Self { max_size: Some(voxels), ..self }
    }

    /// Of the components in the range of sizes, keeps the `count` largest in each channel. A tie
    /// goes to the lower id.
    pub fn largest(self, count: usize) -> Self {
        Self { largest: Some(count), ..self }
    }

    /// The bytes of scratch that [`launch`](Self::launch) needs for a capacity of `regions` in
    /// `channels`.
    pub fn scratch_bytes(regions: usize, channels: usize) -> usize {
        needs(regions, channels).bytes()
    }

    /// The components that are kept, in their order and with dense ids.
    ///
    /// # Errors
    ///
    /// If the scratch is too small.
    pub fn launch(self, regions: &Regions, scratch: &mut Scratch) -> Result<Components> {
        let (old, capacity) = (&regions.components, regions.capacity());
        let (client, channels) = (old.labels.client(), old.channels());
        let [kept_before, cutoffs, searches] = scratch.split(client, needs(capacity, channels))?;
        let (labels, offsets) = (old.labels.empty_like()?, old.offsets.empty_like()?);
        let narrow = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        let candidates = || {
            CandidatesLaunch::new(
                regions.records.arg(),
                old.offsets.arg(),
                channels as u32,
                capacity as u32,
                narrow(self.min_size),
                narrow(self.max_size.unwrap_or(usize::MAX)),
            )
        };
        let highest_score = (u64::from(old.channel_len()) + 1) * capacity as u64;
        largest::find_cutoffs(
            &candidates,
            highest_score,
            self.largest.map(narrow),
            &cutoffs,
            &searches,
        );

        let (cubes, units) = spread(client, kept_before.len());
        // SAFETY: there is a flag for each place in the records and one more, and a cutoff for each
        // channel. Callers can write the ids and offsets, so each is checked against the capacity.
        unsafe {
            flag::launch_unchecked(
                client,
                cubes,
                units,
                candidates(),
                cutoffs.arg(),
                kept_before.arg(),
            );
            let _ = scan::exclusive_in_split(&kept_before, scratch)?;
            renumber::launch_unchecked(
                client,
                spread(client, labels.len()).0,
                units,
                candidates(),
                kept_before.arg(),
                old.labels.arg(),
                labels.arg(),
                offsets.arg(),
                labels.len() as u32,
                old.channel_len(),
            );
        }
        Ok(Components { labels, offsets, grid: old.grid.clone() })
    }
}

fn needs(regions: usize, channels: usize) -> Needs<3> {
    let flags = regions.saturating_add(1);
    let [cutoffs, searches] = [2, largest::SEARCH_LEN].map(|words| channels.saturating_mul(words));
    Needs { status_words: status_words(flags), lists: [flags, cutoffs, searches] }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Candidates {
    records: Box<[u64]>,
    offsets: Box<[u32]>,
    pub channels: u32,
    capacity: u32,
    min_size: u32,
    max_size: u32,
}

#[cube]
impl Candidates {
    fn are_measured(&self) -> bool {
        self.offsets[self.channels as usize] <= self.capacity
    }

    /// The number of components, or 0 unless each has a record and a channel.
    pub fn len(&self) -> u32 {
        let total = self.offsets[self.channels as usize];
        select(total <= self.capacity && self.channels > 0, total, 0)
    }

    /// The channel of `component`, which exists even if a caller has overwritten the offsets.
    pub fn channel(&self, component: u32) -> u32 {
        count_less::<u32>(&self.offsets, self.channels, component + 1).max(1) - 1
    }

    /// Orders components by size, then by a lower id. It is 0 if the size is out of range, and
    /// otherwise unique.
    pub fn score(&self, component: u32) -> u64 {
        let size = self.records[component as usize * RECORD_LEN + SIZE];
        let is_in_range = size >= self.min_size as u64 && size <= self.max_size as u64;
        select(is_in_range, (size + 1) * self.capacity as u64 - 1 - component as u64, 0)
    }
}

#[cube(launch_unchecked)]
fn flag(candidates: &Candidates, cutoffs: &[u64], flags: &mut [u32]) {
    for component in items(candidates.capacity + 1) {
        let mut is_kept = false;
        if component < candidates.len() {
            let cutoff = cutoffs[candidates.channel(component) as usize];
            is_kept = candidates.score(component) >= cutoff.max(1);
        }
        flags[component as usize] = u32::cast_from(is_kept);
    }
}

#[cube(launch_unchecked)]
fn renumber(
    candidates: &Candidates,
    kept_before: &[u32],
    old: &[u32],
    new: &mut [u32],
    offsets: &mut [u32],
    len: u32,
    channel_len: FastDivmod<u32>,
) {
    let count = candidates.len();
    for voxel in items(len) {
        let old_id = old[voxel as usize];
        let mut id = 0u32;
        if old_id != 0 {
            let first = candidates.offsets[channel_len.div(voxel) as usize];
            if first < count && old_id <= count - first {
                let through = kept_before[(first + old_id) as usize];
                let is_kept = through > kept_before[(first + old_id - 1) as usize];
                id = select(is_kept, through - kept_before[first as usize], 0);
            }
        }
        new[voxel as usize] = id;
    }
    for channel in items(candidates.channels + 1) {
        let kept = kept_before[candidates.offsets[channel as usize].min(count) as usize];
        offsets[channel as usize] = select(candidates.are_measured(), kept, OVERFLOW);
    }
}

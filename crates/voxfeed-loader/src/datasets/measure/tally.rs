//! Moments and a histogram of each channel, whose bins grow with the values that come.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    mem,
    ops::Range,
};

use itertools::{Itertools, izip};
use voxfeed_kernels::{
    DeviceArray,
    statistics::{Bins, Counted, Moments, ValueCounts},
};
use voxfeed_ops::Result;

/// What was found of the values within a window of each channel.
pub(super) struct Tally {
    windows: Vec<[f64; 2]>,
    pub moments: Vec<Moments>,
    pub bins: Vec<Bins>,
    /// For each channel and bin. They are complete after [`finish`](Self::finish).
    pub counts: Vec<Vec<u64>>,
    /// The counts that are still on the device, by the channels of their band.
    on_device: BTreeMap<(usize, usize), Pending>,
}

struct Pending {
    counts: ValueCounts,
    /// The most that any of its bins can hold.
    voxels: u64,
}

impl Tally {
    pub fn new(windows: Vec<[f64; 2]>) -> Self {
        let channels = windows.len();
        Self {
            windows,
            moments: vec![Moments::default(); channels],
            bins: vec![Bins::covering(0.0, 0.0); channels],
            counts: vec![vec![0; Bins::LEN]; channels],
            on_device: BTreeMap::new(),
        }
    }

    /// Counts `voxels`, whose channels are those from `first` on. It waits for the device.
    pub fn add(
        &mut self,
        voxels: &DeviceArray,
        (mask, ignored_id): (Option<&DeviceArray>, i64),
        first: usize,
    ) -> Result<()> {
        let channels = first..first + voxels.shape()[1];
        let windows = self.windows[channels.clone()].to_vec();
        let counted = Counted::of(voxels).under(mask).ignoring(ignored_id).within(&windows);
        let found = Moments::of_channels(&counted.moments()?.into_bytes()?, channels.len());
        let most = found.iter().map(|moments| moments.count).max().unwrap_or(0);
        if most == 0 {
            return Ok(());
        }
        for (moments, found) in self.moments[channels.clone()].iter_mut().zip(found) {
            *moments = moments.and(found);
        }
        let key = (channels.start, channels.end);
        let may_overflow =
            self.on_device.get(&key).is_some_and(|it| it.voxels + most > u32::MAX.into());
        if may_overflow || channels.clone().any(|at| self.bins[at] != self.needed_bins(at)) {
            self.download()?;
            self.widen(channels.clone());
        }
        let pending = match self.on_device.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let counts = ValueCounts::new(voxels.client(), channels.len())?;
                entry.insert(Pending { counts, voxels: 0 })
            }
        };
        pending.voxels += most;
        Ok(pending.counts.add(&counted, &self.bins[channels])?)
    }

    /// Brings all counts to the host. Call it on the thread that has added them.
    pub fn finish(&mut self) -> Result<()> {
        self.download().map(|()| self.on_device.clear())
    }

    fn download(&mut self) -> Result<()> {
        for (&(first, end), pending) in self.on_device.iter_mut().filter(|it| it.1.voxels > 0) {
            pending.counts.drain_into(&mut self.counts[first..end])?;
            pending.voxels = 0;
        }
        Ok(())
    }

    fn needed_bins(&self, channel: usize) -> Bins {
        let Moments { count, min, max, .. } = self.moments[channel];
        if count == 0 { self.bins[channel] } else { Bins::covering(min, max) }
    }

    fn widen(&mut self, channels: Range<usize>) {
        let needed = channels.clone().map(|channel| self.needed_bins(channel)).collect_vec();
        for (bins, counts, needed) in
            izip!(&mut self.bins[channels.clone()], &mut self.counts[channels], needed)
        {
            let old = mem::replace(counts, vec![0; Bins::LEN]);
            for (number, count) in old.into_iter().enumerate().filter(|it| it.1 > 0) {
                counts[needed.number_of(bins.edge(number))] += count;
            }
            *bins = needed;
        }
    }
}

//! How large a cache may be when the user has given it no budget.
//!
//! An allocation of the model cannot be foreseen, and fails without asking us. So all such caches of
//! a process share a small part of the memory, and give some back before the rest runs out.

mod caches;
mod cgroup;
mod claim;
mod host;
mod ranks;
mod watcher;

use std::{collections::BTreeMap, sync::Mutex};

use voxfeed_kernels::GpuGauge;
use voxfeed_ops::Device;

pub(crate) use self::{caches::Caches, watcher::Watcher};
use crate::lock;

/// With the driver's and the batches' memory, this leaves nine tenths of a large card to a model.
const GPU_SHARE: usize = 16;
/// One part in so many of a GPU's memory stays free.
const GPU_RESERVE: usize = 16;
/// The caches of all ranks on a machine take one part in so many of its memory.
const HOST_SHARE: usize = 4;
const HOST_RESERVE: usize = 8;

/// The most of each GPU that anything but these caches has taken. A model that has freed its memory
/// takes that much again, also beside a loader that is built later.
static PEAKS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// Where a cache lives.
enum Memory {
    Host {
        /// How many processes of the job share the machine.
        ranks: usize,
    },
    Gpu {
        index: usize,
        gauge: Option<GpuGauge>,
    },
}

/// How much of some memory there is, and how much is free.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Level {
    total: usize,
    free: usize,
}

/// What the caches of this process may take of some memory.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Room {
    /// The most that they may have together.
    share: usize,
    /// How much more they may take now. It is negative if they have to give some back.
    spare: isize,
}

impl Memory {
    fn of(device: &Device, ranks: usize) -> Self {
        device.cuda_index().map_or(Self::Host { ranks }, |index| Self::Gpu {
            index,
            gauge: GpuGauge::of(&device.client()),
        })
    }

    fn gpu_index(&self) -> Option<usize> {
        match *self {
            Self::Host { .. } => None,
            Self::Gpu { index, .. } => Some(index),
        }
    }

    /// The room for caches that now hold `held` bytes together.
    fn room(&self, held: usize) -> Room {
        match self {
            Self::Host { ranks } => host::room(*ranks),
            Self::Gpu { index, gauge } => {
                let (free, total) =
                    gauge.as_ref().and_then(GpuGauge::free_and_total).unwrap_or_default();
                Room::on_gpu(Level { total, free }, held, lock(&PEAKS).entry(*index).or_default())
            }
        }
    }
}

impl Room {
    fn on_host(Level { total, free }: Level, ranks: usize) -> Self {
        let spare = free as isize - (total / HOST_RESERVE) as isize;
        Self { share: total / HOST_SHARE / ranks, spare: spare / ranks as isize }
    }

    fn on_gpu(Level { total, free }: Level, held: usize, peak_of_others: &mut usize) -> Self {
        *peak_of_others = total.saturating_sub(free + held).max(*peak_of_others);
        let taken = *peak_of_others + held + total / GPU_RESERVE;
        Self { share: total / GPU_SHARE, spare: total as isize - taken as isize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_of_a_machine_divide_its_memory() {
        let room = |free, ranks| Room::on_host(Level { total: 800, free }, ranks);
        assert_eq!(room(700, 1), Room { share: 200, spare: 600 });
        assert_eq!(room(700, 4), Room { share: 50, spare: 150 });
        assert_eq!(room(60, 4).spare, -10);
    }

    #[test]
    fn memory_that_a_model_has_once_taken_stays_the_models() {
        let mut peak = 0;
        let mut room = |free, held| Room::on_gpu(Level { total: 1600, free }, held, &mut peak);
        assert_eq!(room(1400, 100), Room { share: 100, spare: 1300 });
        assert_eq!(room(40, 100).spare, -60);
        assert_eq!(room(1500, 40).spare, 0);
    }
}

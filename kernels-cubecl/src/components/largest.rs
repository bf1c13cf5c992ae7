//! Finds each channel's *bar*, the merit of its k-th best component, one byte at a time from the top.

use cubecl::prelude::*;

use super::filter::{Candidates, CandidatesLaunch};
use crate::{
    DeviceArray,
    clear::clear,
    walk::{items, spread},
};

const BINS: u32 = 256;
/// A search has its bins, then the number of components that are known to be above the bar.
pub(super) const SEARCH_LEN: usize = BINS as usize + 1;

/// Fills `bars`, a `u64` for each channel. A bar is 0 where nothing has to go. All merits are
/// below `highest_merit`.
pub(super) fn find_bars(
    candidates: &dyn Fn() -> CandidatesLaunch,
    highest_merit: u64,
    wanted: Option<u32>,
    bars: &DeviceArray,
    searches: &DeviceArray,
) {
    clear(bars);
    let Some(wanted) = wanted else { return };
    clear(searches);
    let (client, channels) = (bars.client(), bars.len() / 2);
    let (cubes, units) = spread(client, 1 << 18);
    for byte in (0..=highest_merit.max(1).ilog2() / 8).rev() {
        // SAFETY: each channel has a bar and a search, and a byte picks one of the search's bins.
        unsafe {
            let (bars, bins) = (bars.arg(), searches.arg());
            count::launch_unchecked(
                client,
                cubes.clone(),
                units,
                candidates(),
                bars,
                bins,
                8 * byte,
            );
        }
        // SAFETY: the same.
        unsafe {
            let (cubes, bars, bins) = (spread(client, channels).0, bars.arg(), searches.arg());
            choose::launch_unchecked(client, cubes, units, bars, bins, channels as u32, wanted);
        }
    }
}

/// Counts the merits that start as their bar does, by the byte at `shift`.
#[cube(launch_unchecked)]
fn count(candidates: &Candidates, bars: &[u64], searches: &mut [Atomic<u32>], shift: u32) {
    for component in items(candidates.len()) {
        let channel = candidates.channel(component) as usize;
        let head = candidates.merit(component) >> shift as u64;
        if head / BINS as u64 == bars[channel] {
            searches[channel * SEARCH_LEN + (head as u32 % BINS) as usize].fetch_add(1);
        }
    }
}

#[cube(launch_unchecked)]
fn choose(bars: &mut [u64], searches: &mut [u32], channels: u32, wanted: u32) {
    for channel in items(channels) {
        let search = channel as usize * SEARCH_LEN;
        let mut above = searches[search + BINS as usize];
        let mut byte = BINS.runtime() - 1;
        while byte > 0 && above + searches[search + byte as usize] < wanted {
            above += searches[search + byte as usize];
            byte -= 1;
        }
        for bin in 0..BINS {
            searches[search + bin as usize] = 0;
        }
        searches[search + BINS as usize] = above;
        bars[channel as usize] = bars[channel as usize] * BINS as u64 + byte as u64;
    }
}

//! Finds each channel's *cutoff*, the score of its k-th best component, one byte at a time from the top.

use cubecl::prelude::*;

use super::filter::{Candidates, CandidatesLaunch};
use crate::{
    DeviceArray, clear,
    walk::{items, spread},
};

const BINS: u32 = 256;
/// A search has its bins, then the number of components that are known to be above the cutoff.
pub(super) const SEARCH_LEN: usize = BINS as usize + 1;

/// Fills `cutoffs`, a `u64` for each channel. A cutoff is 0 where nothing has to go. All scores are
/// below `highest_score`.
pub(super) fn find_cutoffs(
    candidates: &dyn Fn() -> CandidatesLaunch,
    highest_score: u64,
    kept: Option<u32>,
    cutoffs: &DeviceArray,
    searches: &DeviceArray,
) {
    clear(cutoffs);
    let Some(kept) = kept else { return };
    clear(searches);
    let (client, channels) = (cutoffs.client(), cutoffs.len() / 2);
    let (cubes, units) = spread(client, 1 << 18);
    for byte in (0..=highest_score.max(1).ilog2() / 8).rev() {
        // SAFETY: each channel has a cutoff and a search, and a byte picks one of the search's bins.
        unsafe {
            let (cutoffs, bins) = (cutoffs.arg(), searches.arg());
            count::launch_unchecked(
                client,
                cubes.clone(),
                units,
                candidates(),
                cutoffs,
                bins,
                8 * byte,
            );
        }
        // SAFETY: each channel has a cutoff and a search.
        unsafe {
            let (cubes, cutoffs, bins) =
                (spread(client, channels).0, cutoffs.arg(), searches.arg());
            choose::launch_unchecked(client, cubes, units, cutoffs, bins, channels as u32, kept);
        }
    }
}

/// Counts the scores that start as their cutoff does, by the byte at `shift`.
#[cube(launch_unchecked)]
fn count(candidates: &Candidates, cutoffs: &[u64], searches: &mut [Atomic<u32>], shift: u32) {
    for component in items(candidates.len()) {
        let channel = candidates.channel(component) as usize;
        let head = candidates.score(component) >> shift as u64;
        if head / BINS as u64 == cutoffs[channel] {
            searches[channel * SEARCH_LEN + (head as u32 % BINS) as usize].fetch_add(1);
        }
    }
}

#[cube(launch_unchecked)]
fn choose(cutoffs: &mut [u64], searches: &mut [u32], channels: u32, kept: u32) {
    for channel in items(channels) {
        let search = channel as usize * SEARCH_LEN;
        let mut above = searches[search + BINS as usize];
        let mut byte = BINS.runtime() - 1;
        while byte > 0 && above + searches[search + byte as usize] < kept {
            above += searches[search + byte as usize];
            byte -= 1;
        }
        for bin in 0..BINS {
            searches[search + bin as usize] = 0;
        }
        searches[search + BINS as usize] = above;
        cutoffs[channel as usize] = cutoffs[channel as usize] * BINS as u64 + byte as u64;
    }
}

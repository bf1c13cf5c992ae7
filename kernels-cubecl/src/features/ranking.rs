//! The best of each channel's candidates, by a stable merge sort.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    histopyramid::nonzero_indices,
    math::search::count_less,
    walk::{items, spread},
};

/// The key of a candidate that is out.
pub(super) const REJECTED: u64 = u64::MAX;

/// A sort key that ascends by channel, and within one as `score` falls.
#[cube]
pub(super) fn rank_key(channel: u32, score: u32) -> u64 {
    ((channel as u64) << 32) | !score as u64
}

/// The numbers of each channel's first `limit` candidates, in order. It waits for how many they are.
pub(super) fn best(mut keys: DeviceArray, limit: usize) -> Result<DeviceArray> {
    let (client, len) = (keys.client().clone(), keys.len());
    let (cubes, units) = spread(&client, len);
    let mut numbers = DeviceArray::list(&client, len)?;
    for level in 0..len.max(2).next_power_of_two().ilog2() {
        let (merged, moved) = (keys.empty_like()?, numbers.empty_like()?);
        let [from, to] = [(&keys, &numbers), (&merged, &moved)]
            .map(|(keys, numbers)| KeyedListLaunch::new(keys.arg(), numbers.arg()));
        // SAFETY: a merge permutes lists of one length.
        unsafe { merge::launch_unchecked(&client, cubes.clone(), units, from, to, level) }
        (keys, numbers) = (merged, moved);
    }
    let flags = numbers.empty_like()?;
    // SAFETY: each key has a flag.
    unsafe {
        flag::launch_unchecked(
            &client,
            cubes.clone(),
            units,
            keys.arg(),
            flags.arg(),
            limit.min(len) as u32,
        )
    }
    let chosen = nonzero_indices(&flags)?;
    // SAFETY: the chosen are places in `numbers`.
    unsafe { look_up::launch_unchecked(&client, cubes, units, numbers.arg(), chosen.arg()) }
    Ok(chosen)
}

#[derive(CubeType, CubeLaunch)]
struct KeyedList {
    keys: Box<[u64]>,
    numbers: Box<[u32]>,
}

/// Merges sorted runs of `2^level` in pairs. Each candidate counts those of the other run before it.
#[cube(launch_unchecked)]
fn merge(from: &KeyedList, to: &mut KeyedList, level: u32) {
    let (len, width) = (from.keys.len() as u32, 1u32 << level);
    for at in items(len) {
        let (key, own) = (from.keys[at as usize], at >> level << level);
        let other = (own ^ width).min(len);
        let mut low = other;
        let mut high = other + width.min(len - other);
        while low < high {
            let middle = low + (high - low) / 2;
            let theirs = from.keys[middle as usize];
            let is_before = theirs < key || (theirs == key && other < own);
            low = select(is_before, middle + 1, low);
            high = select(is_before, high, middle);
        }
        let place = (own.min(other) + (at - own) + (low - other)) as usize;
        to.keys[place] = key;
        to.numbers[place] = select(level == 0, at, from.numbers[at as usize]);
    }
}

#[cube(launch_unchecked)]
fn flag(keys: &[u64], flags: &mut [u32], limit: u32) {
    for at in items(keys.len() as u32) {
        let key = keys[at as usize];
        let rank = at - count_less::<u64>(keys, at, key >> 32 << 32);
        flags[at as usize] = u32::cast_from(key != REJECTED && rank < limit);
    }
}

#[cube(launch_unchecked)]
fn look_up(numbers: &[u32], chosen: &mut [u32]) {
    for at in items(chosen.len() as u32) {
        chosen[at as usize] = numbers[chosen[at as usize] as usize];
    }
}

//! Percentiles from histograms. Where a bin is too wide to tell one, another pass looks into that bin.

use std::array::from_fn;

use itertools::Itertools;

use super::{ChannelStatistics, PERCENTS, no_voxel, pass::Pass, tally::Tally};
use crate::Result;

/// A bin of fractions tells a percentile if it is narrower than this share of its values, or holds
/// less than this share of all voxels.
const TOLERANCE: f64 = 1e-3;
/// The most histograms of one pass, each of which takes 1.5 MiB or more.
const MAX_HISTOGRAMS: usize = 256;
const NOTHING: [f64; 2] = [0.0, 0.0];

/// What is known of the value that has some rank in its channel.
#[derive(Clone, Copy)]
enum Ranked {
    Known(f64),
    /// It has this rank among the values in this window.
    Within(u64, [f64; 2]),
}

impl Ranked {
    /// Looks for `rank` among the values of `channel` in `tally`. The channel has `all` voxels.
    fn find(tally: &Tally, channel: usize, mut rank: u64, all: u64) -> Self {
        let (moments, bins) = (tally.moments[channel], tally.bins[channel]);
        if rank == 0 || moments.min == moments.max {
            return Self::Known(moments.min);
        }
        for (number, &count) in tally.counts[channel].iter().enumerate() {
            if rank >= count {
                rank -= count;
                continue;
            }
            let edge = bins.edge(number);
            let zeros = if edge == 0.0 { moments.zeros } else { 0 };
            let is_told = match moments.are_whole {
                true => bins.width <= 1.0,
                false => {
                    bins.width < TOLERANCE * edge.abs() || (count as f64) < TOLERANCE * all as f64
                }
            };
            let is_finest = bins.width <= (edge.abs() * 4.0 * f64::EPSILON).max(f64::MIN_POSITIVE);
            return match is_told || is_finest || rank < zeros {
                true => Self::Known(edge.max(moments.min)),
                false => Self::Within(rank, [edge, bins.edge(number + 1)]),
            };
        }
        Self::Known(moments.max)
    }

    fn window(&self) -> Option<[f64; 2]> {
        if let Self::Within(_, window) = *self { Some(window) } else { None }
    }
}

pub(super) fn measure(pass: &Pass<'_>) -> Result<Vec<ChannelStatistics>> {
    let everything = vec![[f64::NEG_INFINITY, f64::INFINITY]; pass.channels];
    let whole = pass.run(vec![Tally::new(everything)])?.remove(0);
    if let Some(channel) = whole.moments.iter().position(|moments| moments.count == 0) {
        return Err(no_voxel(channel));
    }
    let all = |channel: usize| whole.moments[channel].count;
    let position = |channel: usize, at: usize| (all(channel) - 1) as f64 * (PERCENTS[at] / 100.0);
    // A percentile lies between two neighbouring ranks.
    let neighbours = |channel: usize| -> [[Ranked; 2]; PERCENTS.len()] {
        from_fn(|at| {
            [f64::floor, f64::ceil].map(|round| {
                Ranked::find(&whole, channel, round(position(channel, at)) as u64, all(channel))
            })
        })
    };
    let mut ranked = (0..pass.channels).map(neighbours).collect_vec();

    loop {
        let open = |ranks: &[[Ranked; 2]; PERCENTS.len()]| {
            let windows = ranks.as_flattened().iter().filter_map(Ranked::window).dedup();
            windows.take((MAX_HISTOGRAMS / pass.channels).max(1)).collect_vec()
        };
        let open = ranked.iter().map(open).collect_vec();
        let tally =
            |at: usize| Tally::new(open.iter().map(|it| *it.get(at).unwrap_or(&NOTHING)).collect());
        let tallies = (0..open.iter().map(Vec::len).max().unwrap_or(0)).map(tally).collect_vec();
        if tallies.is_empty() {
            break;
        }
        let tallies = pass.run(tallies)?;
        for (channel, ranks) in ranked.iter_mut().enumerate() {
            for value in ranks.as_flattened_mut() {
                if let Ranked::Within(rank, window) = *value
                    && let Some(at) = open[channel].iter().position(|&it| it == window)
                {
                    *value = Ranked::find(&tallies[at], channel, rank, all(channel));
                }
            }
        }
    }

    let statistics = |(channel, ranks): (usize, [[Ranked; 2]; PERCENTS.len()])| {
        let percentile = |at: usize| {
            let [Ranked::Known(low), Ranked::Known(high)] = ranks[at] else {
                unreachable!("no window is open")
            };
            low + (high - low) * position(channel, at).fract()
        };
        let moments = whole.moments[channel];
        ChannelStatistics {
            voxels: moments.count,
            mean: moments.mean,
            std: moments.std(),
            min: moments.min,
            max: moments.max,
            percentiles: from_fn(percentile),
        }
    };
    Ok(ranked.into_iter().enumerate().map(statistics).collect())
}

/// Percentiles in JSON, as an object with a key such as `"99.5"` for each.
pub(super) mod by_name {
    use std::collections::HashMap;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::PERCENTS;

    type Percentiles = [f64; PERCENTS.len()];

    pub fn serialize<S: Serializer>(
        values: &Percentiles,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_map(PERCENTS.iter().map(f64::to_string).zip(values))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Percentiles, D::Error> {
        let (found, mut values) = (HashMap::<String, f64>::deserialize(deserializer)?, PERCENTS);
        for value in &mut values {
            let lacking = D::Error::custom(format!("it lacks the percentile {value}"));
            *value = *found.get(&value.to_string()).ok_or(lacking)?;
        }
        Ok(values)
    }
}
